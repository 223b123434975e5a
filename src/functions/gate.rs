//! `fail_on` and `fail_on_unchecked`: what makes a checking function raise `check_failed`.

use crate::checks::rules::files::unchecked::FILES_UNCHECKED;
use crate::checks::{FileDepth, Finding, Options, Outcome, Priority};
use crate::duck::Arguments;
use crate::error::{Error, Result};

const NAMED_FINDINGS: usize = 3;

const THRESHOLDS: &[(&str, Priority)] = &[
    ("P0", Priority::P0),
    ("P1", Priority::P1),
    ("P2", Priority::P2),
    ("error", Priority::P1),
    ("warning", Priority::P2),
    ("critical", Priority::P0),
    ("degraded", Priority::P1),
];

pub struct Gate {
    threshold: Option<Priority>,
    needs_files_checked: bool,
}

impl Gate {
    pub fn of(arguments: &Arguments, options: &Options) -> Result<Self> {
        let needs_files_checked = arguments.flag("fail_on_unchecked");
        let checks_files =
            options.files != Some(FileDepth::None) && options.asks_for(&FILES_UNCHECKED);
        if needs_files_checked && !checks_files {
            return Err(Error::BadArgument(
                "fail_on_unchecked needs the file checks, which files, checks or skip_checks turns off. Leave one of them out.".into(),
            ));
        }
        Ok(Self {
            threshold: arguments.choice("fail_on", THRESHOLDS)?,
            needs_files_checked,
        })
    }

    pub fn judge(&self, outcome: &Outcome) -> Result<()> {
        if let Some(threshold) = self.threshold {
            let is_failing = |finding: &Finding| {
                finding.priority <= threshold && !finding.is_known && !finding.is_mended
            };
            let failing = outcome.occurrences(is_failing);
            if failing > 0 {
                return Err(Error::CheckFailed(format!(
                    "{} has findings of priority {} or worse ({failing} in all). rocklake_verify() without fail_on lists them.{}",
                    outcome.location,
                    threshold.name(),
                    first_findings(outcome, is_failing)
                )));
            }
        }
        let is_unchecked = |finding: &Finding| finding.check.is(&FILES_UNCHECKED);
        if self.needs_files_checked
            && let Some(first) = outcome.findings.iter().find(|own| is_unchecked(own))
        {
            return Err(Error::CheckFailed(format!(
                "{} has files that went unchecked. {}{}",
                outcome.location,
                first.advice(),
                first_findings(outcome, is_unchecked)
            )));
        }
        Ok(())
    }
}

/// Each on a line of its own.
fn first_findings(outcome: &Outcome, is_wanted: impl Fn(&Finding) -> bool) -> String {
    let wanted = outcome.findings.iter().filter(|own| is_wanted(own));
    let mut lines = String::new();
    for finding in wanted.take(NAMED_FINDINGS) {
        let priority = finding.priority.name();
        lines += &format!("\n  {priority} {}: {}", finding.check.id, finding.message);
    }
    lines
}
