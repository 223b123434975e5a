//! Faults in SlateDB's own objects, and what a read does when it meets one.

use std::sync::{Mutex, PoisonError};

use super::{KeyRange, Location};
use crate::error::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum DamageKind {
    ManifestUnreadable,
    WalMissing,
    WalCorrupt,
    SstMissing,
    SstCorrupt,
    /// A plain file in an encrypted database, or a file under another key.
    MixedEncryption,
}

impl DamageKind {
    pub fn check_id(self) -> &'static str {
        match self {
            Self::ManifestUnreadable => "manifest_unreadable",
            Self::WalMissing => "wal_file_missing",
            Self::WalCorrupt => "wal_file_corrupt",
            Self::SstMissing => "sst_missing",
            Self::SstCorrupt => "sst_corrupt",
            Self::MixedEncryption => "encryption_mixed",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Damage {
    pub kind: DamageKind,
    pub object: Location,
    /// Completes a sentence that starts with the object's name.
    pub problem: String,
    /// The keys that could not be read.
    pub lost_keys: Option<KeyRange>,
    /// The read shows an earlier state, because later commits could not be read.
    pub lost_commits: bool,
}

impl Damage {
    pub(super) fn new(kind: DamageKind, object: Location, problem: impl Into<String>) -> Self {
        Self {
            kind,
            object,
            problem: problem.into(),
            lost_keys: None,
            lost_commits: false,
        }
    }

    pub(super) fn losing(self, keys: KeyRange) -> Self {
        Self {
            lost_keys: Some(keys),
            ..self
        }
    }

    pub(super) fn losing_commits(self) -> Self {
        Self {
            lost_commits: true,
            ..self
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnDamage {
    /// Stop with a `damaged` error: a result must never be silently shorter.
    Fail,
    /// Go on with what can be read. The caller must report [`super::Database::damage`].
    Record,
}

pub(super) struct DamageLog {
    policy: OnDamage,
    found: Mutex<Vec<Damage>>,
}

impl DamageLog {
    pub fn new(policy: OnDamage) -> Self {
        Self {
            policy,
            found: Mutex::default(),
        }
    }

    pub fn note(&self, damage: Damage) -> Result<()> {
        if self.policy == OnDamage::Fail {
            return Err(Error::Damaged(format!(
                "{} {}. For a RockLake catalog, rocklake_verify() reports what can still be read and what to do. \
                 For any other database, slatedb_verify() does.",
                damage.object, damage.problem
            )));
        }
        self.found
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(damage);
        Ok(())
    }

    pub fn count(&self) -> usize {
        let found = self.found.lock();
        found.unwrap_or_else(PoisonError::into_inner).len()
    }

    /// Each fault once, in a repeatable order.
    pub fn all(&self) -> Vec<Damage> {
        let mut found = self
            .found
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        found.sort_by(|a, b| {
            (a.kind, a.object.path(), &a.problem).cmp(&(b.kind, b.object.path(), &b.problem))
        });
        found.dedup();
        found
    }
}
