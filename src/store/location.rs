//! A place in storage. Two spellings of one place compare equal.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::path::{Component, PathBuf};

use object_store::path::Path;
use url::Url;

use crate::error::{Error, Result};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Origin {
    Local,
    S3 {
        bucket: String,
    },
    Gcs {
        bucket: String,
    },
    /// The account is `None` until the URL or a store's settings name it.
    Azure {
        account: Option<String>,
        container: String,
    },
}

impl Origin {
    /// Whether the two can be one store. An Azure account that is not yet named can be any.
    pub fn may_be(&self, other: &Self) -> bool {
        match (self, other) {
            (
                Self::Azure { account, container },
                Self::Azure {
                    account: other_account,
                    container: other_container,
                },
            ) => {
                let is_unnamed = account.is_none() || other_account.is_none();
                container == other_container && (is_unnamed || account == other_account)
            }
            _ => self == other,
        }
    }

    pub(super) fn azure_account(&self) -> Option<&str> {
        match self {
            Self::Azure { account, .. } => account.as_deref(),
            _ => None,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Location {
    origin: Origin,
    /// The URL up to the key, as typed, so that output keeps the user's spelling.
    base: String,
    /// Such as `account.dfs.core.windows.net`, if the URL has it.
    azure_host: Option<String>,
    path: Path,
}

impl Location {
    /// Takes a path or URL as a person types it. Local links are resolved.
    pub fn parse(text: &str) -> Result<Self> {
        if text.trim().is_empty() {
            return Err(Error::BadArgument(
                "the location is empty. Give a path or a URL.".into(),
            ));
        }
        Self::read(&shellexpand::tilde(text), true)
    }

    /// Takes a path or URL that a catalog stores. It touches no disk.
    pub fn of_stored(text: &str) -> Result<Self> {
        Self::read(text, false)
    }

    fn read(text: &str, resolve_links: bool) -> Result<Self> {
        let is_scheme = |scheme: &str| {
            scheme
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || c == '+')
        };
        match text
            .split_once("://")
            .filter(|(scheme, _)| is_scheme(scheme))
        {
            None => Self::local(text.into(), resolve_links),
            Some((scheme, _)) if scheme.eq_ignore_ascii_case("file") => {
                let path = Url::parse(text)
                    .ok()
                    .and_then(|url| url.to_file_path().ok());
                let path = path.ok_or_else(|| {
                    Error::BadArgument(
                        "a file:// URL needs an absolute path, as in file:///var/lake. \
                         Write a relative path without file://."
                            .into(),
                    )
                })?;
                Self::local(path, resolve_links)
            }
            Some((scheme, rest)) => Self::cloud(&scheme.to_ascii_lowercase(), rest),
        }
    }

    fn local(path: PathBuf, resolve_links: bool) -> Result<Self> {
        let unusable = |cause: &dyn fmt::Display| {
            Error::BadArgument(format!(
                "{path:?} is not a usable path ({cause}). Rename or link it."
            ))
        };
        let mut absolute = std::path::absolute(&path).map_err(|cause| unusable(&cause))?;
        if resolve_links {
            absolute = real_path(absolute);
        }
        let mut plain = PathBuf::new();
        for component in absolute.components() {
            match component {
                Component::ParentDir => drop(plain.pop()),
                other => plain.push(other),
            }
        }
        let path = Path::from_absolute_path(plain).map_err(|cause| unusable(&cause))?;
        Ok(Self {
            origin: Origin::Local,
            base: String::new(),
            azure_host: None,
            path,
        })
    }

    /// Keys are taken literally, as DuckDB and the AWS CLI take them: `%20` is three characters.
    fn cloud(scheme: &str, rest: &str) -> Result<Self> {
        let (authority, mut key) = rest.split_once('/').unwrap_or((rest, ""));
        let has_userinfo = rest
            .split_once('@')
            .is_some_and(|(before, _)| before.contains(':'));
        if authority.contains(':') && has_userinfo || rest.contains('?') {
            return Err(Error::BadArgument(format!(
                "the {scheme}:// URL holds credentials or a query. Pass them in storage_options."
            )));
        }
        if authority.is_empty() || authority.contains(':') {
            return Err(Error::BadArgument(format!(
                "the {scheme}:// URL must start with a bucket name. \
                 An endpoint goes in storage_options, as MAP {{'endpoint': 'https://host:port'}}."
            )));
        }
        let mut base = format!("{scheme}://{authority}");
        let mut azure_host = None;
        let origin = match scheme {
            "s3" | "s3a" | "s3n" | "r2" => Origin::S3 {
                bucket: authority.into(),
            },
            "gs" | "gcs" => Origin::Gcs {
                bucket: authority.into(),
            },
            "az" | "azure" | "abfs" | "abfss" => {
                let (container, host) = match authority.split_once('@') {
                    Some((container, host)) => (container, Some(host)),
                    None if authority.contains('.') => {
                        let container;
                        (container, key) = key.split_once('/').unwrap_or((key, ""));
                        base = format!("{base}/{container}");
                        (container, Some(authority))
                    }
                    None => (authority, None),
                };
                azure_host = host.map(str::to_ascii_lowercase);
                let account = azure_host.as_ref().and_then(|host| host.split('.').next());
                Origin::Azure {
                    account: account.map(str::to_owned),
                    container: container.into(),
                }
            }
            _ => {
                return Err(Error::BadArgument(format!(
                    "{scheme}:// is not a known kind of storage. \
                     Use a path, or a file://, s3://, r2://, gs://, az:// or abfss:// URL."
                )));
            }
        };
        // The name goes into a request's address as it is, where any other character could lead elsewhere.
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || "-_.$@".contains(c);
        if !authority.chars().all(is_in_name) || authority.starts_with('.') {
            return Err(Error::BadArgument(format!(
                "{authority:?} is not a bucket name. Check the {scheme}:// URL."
            )));
        }
        Self {
            origin,
            base,
            azure_host,
            path: Path::default(),
        }
        .join(key)
    }

    /// The place `relative` below this one. The text is literal; empty segments are dropped.
    pub fn join(&self, relative: &str) -> Result<Self> {
        let segments = self.path.as_ref().split('/').chain(relative.split('/'));
        let key = segments
            .filter(|segment| !segment.is_empty())
            .collect::<Vec<_>>()
            .join("/");
        let path = Path::parse(key).map_err(|cause| {
            Error::BadArgument(format!(
                "{relative:?} is not a usable object name ({cause})."
            ))
        })?;
        Ok(self.at(path))
    }

    /// Another key of the same bucket or file system.
    pub fn at(&self, path: Path) -> Self {
        Self {
            path,
            ..self.clone()
        }
    }

    pub fn without_links(&self) -> Self {
        match self.origin {
            Origin::Local => {
                Self::local(self.to_string().into(), true).unwrap_or_else(|_| self.clone())
            }
            _ => self.clone(),
        }
    }

    /// Whether `other` is this place or lies below it, by whole segments.
    pub fn contains(&self, other: &Self) -> bool {
        self.origin.may_be(&other.origin) && other.path.prefix_matches(&self.path)
    }

    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    pub fn is_local(&self) -> bool {
        self.origin == Origin::Local
    }

    /// Cloudflare R2 speaks S3, at an endpoint for each account.
    pub(super) fn is_r2(&self) -> bool {
        self.base.starts_with("r2://")
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn azure_host(&self) -> Option<&str> {
        self.azure_host.as_deref()
    }

    /// Names the Azure account, unless it is named already.
    pub(super) fn or_in_account(mut self, default: Option<&str>) -> Self {
        if let Origin::Azure {
            account: account @ None,
            ..
        } = &mut self.origin
        {
            *account = default.map(str::to_ascii_lowercase);
        }
        self
    }
}

/// Resolves the links in the part of `path` that exists.
fn real_path(path: PathBuf) -> PathBuf {
    let resolved = path.ancestors().find_map(|known| {
        Some(
            known
                .canonicalize()
                .ok()?
                .join(path.strip_prefix(known).ok()?),
        )
    });
    resolved.unwrap_or(path)
}

impl PartialEq for Location {
    fn eq(&self, other: &Self) -> bool {
        self.origin == other.origin && self.path == other.path
    }
}

impl Eq for Location {}

impl Hash for Location {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.origin, &self.path).hash(state);
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.base, self.path)
    }
}
