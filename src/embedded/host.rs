//! The host's settings that a private instance must share.

use super::literal;
use crate::store::spill::Limits;

/// These say where extensions and persistent secrets are, and whether they may be used.
const INHERITED: [&str; 5] = [
    "home_directory",
    "extension_directory",
    "extension_directories",
    "allow_persistent_secrets",
    "secret_directory",
];

#[derive(Debug, Clone, Default)]
pub struct HostSettings {
    inherited: Vec<(&'static str, String)>,
    pub allows_unsigned_extensions: bool,
    /// Single files that may be read although external access is off.
    pub allowed_paths: Vec<String>,
    pub limits: Limits,
}

impl HostSettings {
    /// `setting` gives a setting as text, or `None` if this DuckDB lacks it.
    pub fn read(setting: impl Fn(&str) -> Option<String>, allowed_paths: Vec<String>) -> Self {
        let mut inherited = Vec::new();
        for name in INHERITED {
            if let Some(value) = setting(name).filter(|value| !value.is_empty()) {
                inherited.push((name, value));
            }
        }
        Self {
            inherited,
            allows_unsigned_extensions: setting("allow_unsigned_extensions")
                .is_some_and(|value| value == "true"),
            allowed_paths,
            limits: Limits::read(setting),
        }
    }

    /// Spares most calls a private instance.
    pub(super) fn may_have_secrets(&self) -> bool {
        let setting = |name| {
            let found = self.inherited.iter().find(|(own, _)| *own == name);
            found.map(|(_, value)| value.as_str())
        };
        let directory = setting("secret_directory").unwrap_or("~/.duckdb/stored_secrets");
        let files = std::fs::read_dir(shellexpand::tilde(directory).as_ref());
        setting("allow_persistent_secrets") != Some("false")
            && files.is_ok_and(|mut files| files.next().is_some())
    }

    pub fn statements(&self) -> impl Iterator<Item = String> {
        self.inherited
            .iter()
            .map(|(name, value)| format!("SET {name} = {}", literal(value)))
    }
}
