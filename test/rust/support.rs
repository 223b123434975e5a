//! Writes a lake and runs the checker on it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use rocklake_doctor::catalog::{Catalog, Source};
use rocklake_doctor::checks::{FileDepth, Finding, Options, Outcome};
use rocklake_doctor::rocklake;
use rocklake_doctor::store::spill::Limits;
use rocklake_doctor::store::{Access, Call, KeyRange, Location};
use tempfile::TempDir;

use crate::builder::{Lake, Layout};

pub struct Written {
    directory: TempDir,
    pub source: Source,
}

impl Written {
    pub fn new(lake: &Lake) -> Self {
        Self::with_layout(lake, &Layout::default())
    }

    pub fn with_layout(lake: &Lake, layout: &Layout) -> Self {
        let directory = TempDir::new().unwrap();
        lake.write(directory.path(), layout).unwrap();
        let place = |name| Location::parse(directory.path().join(name).to_str().unwrap()).unwrap();
        let source = Source {
            data_root: Some(place("data")),
            key: layout.key.clone(),
            ..Source::at(place("catalog"))
        };
        Self { directory, source }
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.directory.path().join(relative)
    }

    /// The files of one of the catalog's directories, by name.
    pub fn objects(&self, directory: &str) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(self.path("catalog").join(directory)).unwrap();
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        paths
    }

    /// Every test of the checker on a small lake thus also holds it to the same answer with no memory to speak of.
    pub fn verify(&self, options: &Options) -> Vec<Finding> {
        let run = |call: &Call| Ok(rocklake::open_and_verify(call, &self.source, options)?.1);
        let run_twice = |call: &Call| {
            let held = run(call)?;
            let limits = Limits {
                memory_limit: Some(0),
                temp_directory: Some(self.path("spills")),
                ..Limits::default()
            };
            if held.rows_checked < 5000 {
                // The outer call makes room for the heap of the tests that run beside this one.
                let spilled = Call::run(Arc::default(), Access::Everything, limits, None, run)?;
                assert_eq!(in_full(&spilled), in_full(&held));
                assert!(!self.path("spills").exists());
            }
            Ok(held.findings)
        };
        Call::unlimited(run_twice).unwrap()
    }

    pub fn findings(&self) -> Vec<Finding> {
        self.verify(&thorough())
    }

    /// Every stored row.
    pub fn rows(&self) -> BTreeMap<Vec<u8>, Vec<u8>> {
        stored_rows(&self.source)
    }
}

fn in_full(outcome: &Outcome) -> Vec<String> {
    let mut lines = vec![format!("{} rows", outcome.rows_checked)];
    for run in &outcome.runs {
        lines.push(format!(
            "{} {} {} {:?}",
            run.check.id, run.checked, run.failed, run.skipped
        ));
    }
    for finding in &outcome.findings {
        let paths: Vec<_> = finding.paths().collect();
        let counts = (finding.occurrences, finding.rows_affected);
        lines.push(format!(
            "{} {} {} {} {counts:?} {paths:?}",
            brief(finding),
            finding.fingerprint(),
            finding.message,
            finding.advice()
        ));
    }
    lines.sort();
    lines
}

pub fn stored_rows(source: &Source) -> BTreeMap<Vec<u8>, Vec<u8>> {
    let read = |call: &Call| {
        let (catalog, mut rows) = (Catalog::open(call, source)?, BTreeMap::new());
        let mut scan = catalog.database.scan(KeyRange::all())?;
        while let Some(row) = scan.next_row()? {
            rows.insert(row.key.to_vec(), row.value.to_vec());
        }
        Ok(rows)
    };
    Call::unlimited(read).unwrap()
}

/// All that concerns the stored rows. The server cannot serve the healthy lake, which has a delete file.
pub fn thorough() -> Options {
    let mut options = Options {
        files: Some(FileDepth::Data),
        max_per_check: usize::MAX,
        ..Options::default()
    };
    rocklake_doctor::verify::choose_checks(&mut options, None, &["serving".into()]).unwrap();
    options
}

/// Such as `P0 table_without_columns orders 7..`.
pub fn brief(finding: &Finding) -> String {
    let span = finding.span.map(|span| {
        if span.is_open() {
            format!("{}..", span.begin)
        } else {
            format!("{}..{}", span.begin, span.end)
        }
    });
    let words = [
        Some(finding.priority.name().to_owned()),
        Some(finding.check.id.to_owned()),
        finding.table_name.clone(),
        span,
    ];
    words.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

pub fn briefs(findings: &[Finding]) -> Vec<String> {
    findings.iter().map(brief).collect()
}
