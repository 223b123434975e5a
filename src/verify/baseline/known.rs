//! Which of today's findings a baseline has accepted.

use std::collections::{HashMap, HashSet};

use super::format::{Accepted, Baseline};
use crate::checks::{Finding, Outcome};
use crate::lake::{History, Lifetime, SnapshotId};

/// One change that a repair made, from the catalog's audit entries.
pub struct PastRepair {
    pub id: String,
    pub check_id: Option<String>,
    /// The message of the finding that it mended.
    pub reason: String,
    pub key: Option<Vec<u8>>,
}

/// What has been repaired since the baseline was taken, by check.
#[derive(Default)]
struct Mended<'a> {
    messages: HashSet<(&'a str, &'a str)>,
    keys: HashSet<(&'a str, &'a [u8])>,
}

impl Baseline {
    pub(super) fn mark_known(&self, outcome: &mut Outcome, repairs: &[PastRepair]) {
        let by_fingerprint: HashMap<_, _> = self
            .findings
            .iter()
            .map(|accepted| (accepted.fingerprint.as_str(), accepted))
            .collect();
        let mended = self.mended_since(repairs);
        for finding in &mut outcome.findings {
            let Some(accepted) = by_fingerprint.get(finding.fingerprint().as_str()) else {
                continue;
            };
            let history = outcome.history.as_ref();
            let came_back = mended.includes(finding)
                || history.is_some_and(|history| self.began_anew(finding, accepted, history));
            finding.is_known = !came_back && !has_grown(finding, accepted);
        }
    }

    fn mended_since<'a>(&self, repairs: &'a [PastRepair]) -> Mended<'a> {
        let earlier: HashSet<_> = self.repairs.iter().collect();
        let mut mended = Mended::default();
        for repair in repairs {
            let Some(check_id) = repair.check_id.as_deref() else {
                continue;
            };
            if !earlier.contains(&repair.id) {
                mended.messages.insert((check_id, &repair.reason));
                mended
                    .keys
                    .extend(repair.key.as_deref().map(|key| (check_id, key)));
            }
        }
        mended
    }

    /// An expiry also makes a fault seem to begin later, but it leaves no sound snapshot before it.
    fn began_anew(&self, finding: &Finding, accepted: &Accepted, history: &History) -> bool {
        let Some(span) = finding.span else {
            return false;
        };
        let first_began = accepted.first_snapshot.unwrap_or(self.latest_snapshot);
        let was_absent = Lifetime::between(SnapshotId(first_began), span.begin);
        span.begin.0 > self.latest_snapshot && history.retains(was_absent)
    }
}

impl Mended<'_> {
    /// What a repair leaves in past snapshots has not come back.
    fn includes(&self, finding: &Finding) -> bool {
        let check_id = finding.check.id;
        let key = finding.key.as_deref();
        let was_mended = self
            .messages
            .contains(&(check_id, finding.message.as_str()))
            || key.is_some_and(|key| self.keys.contains(&(check_id, key)));
        was_mended && !finding.is_past()
    }
}

fn has_grown(finding: &Finding, accepted: &Accepted) -> bool {
    let rows = finding.rows_affected.zip(accepted.rows_affected);
    finding.priority < accepted.priority
        || finding.occurrences > accepted.occurrences
        || finding.paths().count() > accepted.files
        || rows.is_some_and(|(now, then)| now > then)
}
