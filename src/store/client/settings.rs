//! Which value each setting takes: that of `storage_options`, or else that of the environment.

use std::cmp::Reverse;
use std::str::FromStr;

use super::options::{StorageOptions, is_true};
use crate::error::{Error, Result};

/// One provider's `object_store` configuration key.
pub trait Key: Copy + Eq + FromStr + AsRef<str> + 'static {
    /// How the provider's environment variables start.
    const PREFIX: &str;
    /// Keys that decide the same thing. If the call gives one, the environment gives none.
    const RIVALS: &[&[Self]];
    /// The ways to sign in. Of two that fit the call equally well, the earlier is taken.
    const CREDENTIALS: &[Credential<Self>];
    /// Keys that choose a way to sign in only when they are true.
    const SWITCHES: &[Self];
    /// Keys whose value is a URL to which requests go.
    const ENDPOINTS: &[Self];
    /// Keys whose value goes into an HTTP header or a host name as it is.
    const HEADERS: &[Self];
}

pub struct Credential<K: 'static> {
    pub needs: &'static [K],
    pub may_use: &'static [K],
}

impl<K> Credential<K> {
    pub const fn of(needs: &'static [K]) -> Self {
        Self {
            needs,
            may_use: &[],
        }
    }
}

impl<K: Key> Credential<K> {
    fn uses(&self, key: K) -> bool {
        self.needs.contains(&key) || self.may_use.contains(&key)
    }
}

/// Of two values for one key, the later counts. There is no `Debug`: values are credentials.
pub struct Settings<K>(Vec<(K, String)>);

impl<K: Key> Settings<K> {
    pub fn resolve(options: &StorageOptions) -> Result<Self> {
        let given = Self::parse(options.0.iter().cloned());
        let mut ambient = Self::of_environment();
        for rivals in K::RIVALS {
            if rivals.iter().any(|&key| given.is_set(key)) {
                ambient.0.retain(|(key, _)| !rivals.contains(key));
            }
        }
        // `object_store` ranks the kinds of credential, and would put some of the environment's above the call's.
        if let Some(chosen) = given.choose_credential(&ambient)? {
            let is_credential = |key| K::CREDENTIALS.iter().any(|kind| kind.uses(key));
            ambient
                .0
                .retain(|&(key, _)| chosen.uses(key) || !is_credential(key));
        }
        let settings = ambient.overridden_by(given);
        settings.check()?;
        Ok(settings)
    }

    /// The value of one key that has no rival and is no credential.
    pub fn resolve_one(options: &StorageOptions, key: K) -> Option<String> {
        let given = Self::parse(options.0.iter().cloned());
        let settings = Self::of_environment().overridden_by(given);
        settings.get(key).map(str::to_owned)
    }

    /// Names that this provider does not know are for another provider or program.
    pub(super) fn parse(pairs: impl Iterator<Item = (String, String)>) -> Self {
        let known = pairs.filter_map(|(name, value)| Some((name.parse().ok()?, value)));
        Self(known.collect())
    }

    pub(super) fn of_environment() -> Self {
        let mut variables = Vec::new();
        for (name, value) in std::env::vars_os() {
            if let (Some(name), Some(value)) = (name.to_str(), value.to_str())
                && name.starts_with(K::PREFIX)
            {
                variables.push((name.to_ascii_lowercase(), value.to_owned()));
            }
        }
        variables.retain(|(_, value)| !value.is_empty());
        // Several names can mean one key, and the environment has no order of its own.
        variables.sort();
        Self::parse(variables.into_iter())
    }

    /// An empty value unsets its key.
    fn overridden_by(mut self, given: Self) -> Self {
        for (key, value) in given.0 {
            self.remove(key);
            if !value.is_empty() {
                self.0.push((key, value));
            }
        }
        self
    }

    /// The way to sign in that these settings ask for, if any. `ambient` may supply the rest of it.
    fn choose_credential(&self, ambient: &Self) -> Result<Option<&'static Credential<K>>> {
        let given =
            |kind: &Credential<K>| kind.needs.iter().copied().filter(|&key| self.is_set(key));
        let missing = |kind: &Credential<K>| {
            let mut needs = kind.needs.iter().copied();
            needs.find(|&key| !self.is_set(key) && !ambient.is_set(key))
        };
        let best = K::CREDENTIALS
            .iter()
            .filter(|kind| given(kind).count() > 0)
            .min_by_key(|kind| (missing(kind).is_some(), Reverse(given(kind).count())));
        // Going on with half a credential would sign in as the machine instead.
        if let Some(kind) = best
            && let (Some(given), Some(missing)) = (given(kind).next(), missing(kind))
        {
            return Err(Error::BadArgument(format!(
                "storage_options has {} but not {}, which goes with it. Give both.",
                given.as_ref(),
                missing.as_ref()
            )));
        }
        Ok(best)
    }

    /// `object_store` panics on an endpoint or a key that is not fit for an HTTP request.
    fn check(&self) -> Result<()> {
        for (key, value) in self.iter() {
            let name = key.as_ref();
            if K::ENDPOINTS.contains(&key) && !is_plain_url(value) {
                return Err(Error::BadArgument(format!(
                    "{name} must be a URL without credentials, such as https://host:9000."
                )));
            }
            if K::HEADERS.contains(&key) && !value.chars().all(|c| c.is_ascii_graphic()) {
                return Err(Error::BadArgument(format!(
                    "{name} holds a space or a line break. Remove it."
                )));
            }
        }
        Ok(())
    }

    pub fn get(&self, wanted: K) -> Option<&str> {
        let last = self.0.iter().rfind(|(key, _)| *key == wanted);
        last.map(|(_, value)| value.as_str())
    }

    /// Whether any way to sign in is asked for, be it only in part.
    pub fn has_credential(&self) -> bool {
        let mut keys = K::CREDENTIALS.iter().flat_map(|kind| kind.needs);
        keys.any(|&key| self.is_set(key))
    }

    /// Whether the key has a value, and for a switch, whether it is on.
    pub fn is_set(&self, key: K) -> bool {
        match self.get(key) {
            Some(value) if K::SWITCHES.contains(&key) => is_true(value),
            Some(value) => !value.is_empty(),
            None => false,
        }
    }

    pub fn set(&mut self, key: K, value: impl Into<String>) {
        self.remove(key);
        self.0.push((key, value.into()));
    }

    pub fn remove(&mut self, unwanted: K) {
        self.0.retain(|(key, _)| *key != unwanted);
    }

    pub fn iter(&self) -> impl Iterator<Item = (K, &str)> {
        self.0.iter().map(|(key, value)| (*key, value.as_str()))
    }

    /// Typing an http:// endpoint is consent to plain HTTP.
    pub fn has_plain_http_endpoint(&self) -> bool {
        let mut endpoints = K::ENDPOINTS.iter().filter_map(|&key| self.get(key));
        endpoints.any(|url| url.to_ascii_lowercase().starts_with("http://"))
    }
}

fn is_plain_url(text: &str) -> bool {
    let Ok(url) = url::Url::parse(text) else {
        return false;
    };
    matches!(url.scheme(), "http" | "https")
        && url.password().is_none()
        && !text.contains(char::is_whitespace)
}
