//! The words for a choice that is left to the operator: the candidates, and the call for each.

use crate::lake::paths;
use crate::text::{clipped, counted};

const MOST_LISTED: usize = 20;
const MOST_IN_CALL: usize = 200;

#[derive(Clone)]
pub struct Candidate {
    pub path: String,
    /// `None` if its footer cannot be read.
    pub rows: Option<u64>,
    pub holds_deletes: bool,
}

impl Candidate {
    pub fn label(&self) -> String {
        let noun = if self.holds_deletes {
            "deleted row"
        } else {
            "row"
        };
        let rows = self
            .rows
            .map_or("unreadable".into(), |rows| counted(rows, noun));
        format!("{} ({rows})", clipped(paths::file_name(&self.path)))
    }
}

pub fn listed(candidates: &[Candidate]) -> String {
    let labels: Vec<_> = candidates
        .iter()
        .take(MOST_LISTED)
        .map(Candidate::label)
        .collect();
    match candidates.len() - labels.len() {
        0 => labels.join(", "),
        more => format!("{} and {more} more", labels.join(", ")),
    }
}

/// The call that registers some files and retires others. It shows its plan.
pub fn call(register: &[Candidate], retire: &[Candidate]) -> String {
    if register.len() + retire.len() > MOST_IN_CALL {
        let parameter = if register.is_empty() {
            "retire_files"
        } else {
            "register_files"
        };
        return format!(
            "pass the paths that rocklake_verify() gives for this commit as {parameter}"
        );
    }
    let mut arguments = String::from("repairs := ['all']");
    for (parameter, files) in [("register_files", register), ("retire_files", retire)] {
        if !files.is_empty() {
            let quoted: Vec<_> = files.iter().map(|file| literal(&file.path)).collect();
            arguments += &format!(", {parameter} := [{}]", quoted.join(", "));
        }
    }
    format!("CALL rocklake_repair({arguments})")
}

fn literal(path: &str) -> String {
    format!("'{}'", paths::without_credentials(path).replace('\'', "''"))
}
