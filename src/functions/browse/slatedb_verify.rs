//! `slatedb_verify`: the storage checks, for any database and its checkpoints.

use std::collections::{BTreeMap, HashSet};

use object_store::path::Path;
use uuid::Uuid;

use super::location::{ENCRYPTION, URL, WAL_URL, key_and_wal_url, store};
use crate::duck::Type::{Bool, Int, List, Text};
use crate::duck::{Cell, Columns, Function, Kind, Parameter, Request, Rows, Type, cells};
use crate::error::{Error, Result};
use crate::functions::source::STORAGE;
use crate::store::{Damage, DamageKind, Database, Moment, OnDamage, WalDoubt};

const NEWEST_ADVICE: &str = "Do not restart the writer: it would write past the damage. Restore the object from a backup \
    or from the bucket's versions. slatedb_scan(url, ignore_damage := true) reads what is left.";
const CHECKPOINT_ADVICE: &str =
    "The newest state does not need this object. Restore it, or delete the checkpoint.";

pub static FUNCTION: Function = Function {
    name: "slatedb_verify",
    summary: "Reads every checksum of any SlateDB database and of its checkpoints, and returns one row per damaged object.",
    positional: URL,
    named: &[
        STORAGE,
        ENCRYPTION,
        WAL_URL,
        &[Parameter::new("fail_on", Kind::Text)],
    ],
    columns: Columns::Fixed(&[
        ("check_id", Text),
        ("priority", Text),
        ("severity", Text),
        ("message", Text),
        ("advice", Text),
        ("path", Text),
        ("affects_newest", Bool),
        ("checkpoints", List(&Type::Uuid)),
        ("occurrences", Int),
    ]),
    run,
};

/// One object, however many of its blocks are bad.
#[derive(Default)]
struct Fault {
    problems: Vec<String>,
    affects_newest: bool,
    checkpoints: Vec<Uuid>,
}

type Faults = BTreeMap<(DamageKind, String), Fault>;

/// A finding as it is shown. Its priority is 0 to 2.
struct Finding {
    check_id: &'static str,
    priority: u8,
    message: String,
    advice: &'static str,
    path: String,
    fault: Fault,
}

fn run(request: &Request, rows: &mut Rows) -> Result<()> {
    let thresholds = [
        ("P0", 0),
        ("P1", 1),
        ("P2", 2),
        ("error", 1),
        ("warning", 2),
        ("critical", 0),
        ("degraded", 1),
    ];
    let threshold = request.arguments.choice("fail_on", &thresholds)?;
    let mut findings = check(request)?;
    findings.sort_by_key(|finding| finding.priority);
    if let Some(worst) = findings
        .first()
        .filter(|own| Some(own.priority) <= threshold)
    {
        return Err(Error::CheckFailed(format!(
            "{} slatedb_verify() without fail_on lists every finding.",
            worst.message
        )));
    }
    for finding in findings {
        rows.push(cells![
            finding.check_id,
            format!("P{}", finding.priority),
            if finding.priority < 2 {
                "error"
            } else {
                "warning"
            },
            finding.message,
            finding.advice,
            finding.path,
            finding.fault.affects_newest,
            Cell::list(finding.fault.checkpoints),
            finding.fault.problems.len().max(1)
        ])?;
    }
    Ok(())
}

fn check(request: &Request) -> Result<Vec<Finding>> {
    let store = store(request)?;
    let (key, wal_url) = key_and_wal_url(request)?;
    let open = |moment: Moment| {
        Database::try_any(
            &store,
            wal_url.as_ref(),
            &moment,
            key.as_ref(),
            OnDamage::Record,
        )
    };
    let mut checker = Checker::default();
    let (mut checkpoints, mut findings) = (Vec::new(), Vec::new());
    let newest = open(Moment::Newest)?;
    if let Ok(database) = &newest {
        let all = database.manifest().content.checkpoints().iter();
        checkpoints.extend(all.map(|checkpoint| checkpoint.id));
        findings.extend(database.wal_doubt.map(|doubt| of_doubt(database, doubt)));
    }
    checker.check(newest, None)?;
    for id in checkpoints {
        match open(Moment::Checkpoint(id.to_string())) {
            // It was deleted meanwhile.
            Err(Error::BadArgument(_)) => {}
            opened => checker.check(opened?, Some(id))?,
        }
    }
    findings.extend(checker.faults.into_iter().map(of_fault));
    Ok(findings)
}

#[derive(Default)]
struct Checker {
    faults: Faults,
    /// States share most of their SSTs, and each is read once.
    checked: HashSet<Path>,
}

impl Checker {
    fn check(
        &mut self,
        opened: Result<Database, Vec<Damage>>,
        checkpoint: Option<Uuid>,
    ) -> Result<()> {
        let mut needed = HashSet::new();
        let damage = match opened {
            Ok(mut database) => {
                let root = database.store().root();
                needed.extend(
                    database
                        .ssts()
                        .map(|sst| root.at(sst.path.clone()).to_string()),
                );
                database.check_ssts(&mut self.checked)?;
                database.damage()
            }
            Err(damage) => damage,
        };
        for Damage {
            kind,
            object,
            problem,
            ..
        } in damage
        {
            needed.insert(object.to_string());
            let fault = self.faults.entry((kind, object.to_string())).or_default();
            if !fault.problems.contains(&problem) {
                fault.problems.push(problem);
            }
        }
        for ((_, object), fault) in &mut self.faults {
            if needed.contains(object) {
                fault.affects_newest |= checkpoint.is_none();
                fault.checkpoints.extend(checkpoint);
            }
        }
        Ok(())
    }
}

fn of_fault(((kind, path), fault): ((DamageKind, String), Fault)) -> Finding {
    let (priority, advice) = if fault.affects_newest {
        (0, NEWEST_ADVICE)
    } else {
        (1, CHECKPOINT_ADVICE)
    };
    Finding {
        check_id: kind.check_id(),
        priority,
        message: format!("{path} {}.", fault.problems[0]),
        advice,
        path,
        fault,
    }
}

fn of_doubt(database: &Database, doubt: WalDoubt) -> Finding {
    let path = database.store().root().to_string();
    let (problem, advice) = match doubt {
        WalDoubt::NotFound => (
            "has no current WAL file, so writes since its last flush were not checked",
            "Pass wal_url, or restore wal/. If the writer has wal_enabled=false, nothing is missing.",
        ),
        WalDoubt::MaybeEmptied => (
            "has a WAL file of zero bytes at which sequence numbers jump",
            "If the writer chooses its sequence numbers, nothing is missing. Otherwise restore the file.",
        ),
    };
    Finding {
        check_id: doubt.diagnostic(),
        priority: 2,
        message: format!("{path} {problem}."),
        advice,
        path,
        fault: Fault {
            affects_newest: true,
            ..Fault::default()
        },
    }
}
