//! Which rows the new snapshot should show.

use crate::lake::{Lifetime, SnapshotId};
use crate::repair::draft::{Planned, manual};

#[derive(Clone, Copy)]
pub enum Goal {
    AsAt(SnapshotId),
    /// As now, but for what this commit did.
    Without(SnapshotId),
}

impl Goal {
    pub fn wants(self, lifetime: Lifetime) -> Planned<bool> {
        match self {
            Self::AsAt(snapshot) => Ok(lifetime.contains(snapshot)),
            _ if lifetime.is_empty() => Ok(false),
            Self::Without(commit) if lifetime.begin == commit => match lifetime.ended_at() {
                Some(later) => in_the_way(later, "changed or removed what it wrote"),
                None => Ok(false),
            },
            Self::Without(commit) => Ok(lifetime.is_open() || lifetime.end == commit),
        }
    }
}

pub fn in_the_way<T>(later: SnapshotId, deed: &str) -> Planned<T> {
    manual(format!(
        "Snapshot {later} is in the way: it {deed}. Use rocklake_restore to take a table back to before both."
    ))
}
