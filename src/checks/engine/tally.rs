//! One check's findings, with those past the cap folded into one.

use std::time::Duration;

use super::finding::Finding;

#[derive(Default)]
pub(super) struct Tally {
    listed: Vec<Finding>,
    overflow: Option<Finding>,
    pub checked: u64,
    pub duration: Duration,
}

impl Tally {
    pub fn add(&mut self, finding: Finding, cap: usize) {
        if self.listed.len() < cap {
            self.listed.push(finding);
        } else {
            self.fold(finding);
        }
    }

    fn fold(&mut self, finding: Finding) {
        let Some(rest) = &mut self.overflow else {
            self.overflow = Some(finding);
            return;
        };
        rest.occurrences = rest.occurrences.saturating_add(finding.occurrences);
        rest.rows_affected = rest
            .rows_affected
            .zip(finding.rows_affected)
            .map(|(own, other)| own.saturating_add(other));
        rest.priority = rest.priority.min(finding.priority);
        rest.is_mended &= finding.is_mended;
        rest.cause = rest.cause.or(finding.cause);
        rest.span = rest
            .span
            .zip(finding.span)
            .map(|(own, other)| own.hull(other));
    }

    /// Appends the tally of a later part of the run.
    pub fn absorb(&mut self, later: Self, cap: usize) {
        for finding in later.listed {
            self.add(finding, cap);
        }
        if let Some(rest) = later.overflow {
            self.fold(rest);
        }
        self.checked += later.checked;
        self.duration += later.duration;
    }

    /// The findings, with one last row for those past the cap.
    pub fn into_findings(mut self) -> Vec<Finding> {
        self.listed.extend(self.overflow.map(summarise));
        self.listed
    }
}

/// The row that stands for so many findings like this one.
pub(super) fn unlisted(like: &Finding, occurrences: u64) -> Finding {
    let message =
        format!("{occurrences} more of these are not listed. Raise max_per_check to see them.");
    let mut summary = like.check.found(message).instance(u64::MAX);
    summary.occurrences = occurrences;
    summary.sighting = like.sighting;
    summary
}

fn summarise(mut rest: Finding) -> Finding {
    if !rest.check.is_common {
        let mut summary = unlisted(&rest, rest.occurrences);
        summary.priority = rest.priority;
        summary.is_mended = rest.is_mended;
        summary.rows_affected = rest.rows_affected;
        summary.span = rest.span;
        return summary;
    }
    if rest.occurrences <= 1 {
        return rest;
    }
    rest.message = format!(
        "{} The same goes for {} more.",
        rest.message,
        rest.occurrences - 1
    );
    rest.row = None;
    rest.key = None;
    rest.without_ids()
}
