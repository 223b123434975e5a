//! What the findings of lost commits have in common.

use std::collections::HashMap;

use serde_json::Value;

use crate::checks::engine::*;
use crate::lake::{Lifetime, RowId, TableChange, Verb, paths};

/// Sets the span of one commit's lasting effect. The operator may have made up for it by hand, which storage
/// cannot show, so it stops being P0 when the commit leaves the retained history.
pub fn lasting(finding: Finding, span: Lifetime, model: &Model) -> Finding {
    let finding = finding.during(span);
    if span.begin < model.history.oldest() {
        finding.lowered_to(Priority::P1)
    } else {
        finding
    }
}

pub fn single_file_fix(action: &'static str, edit: Edit) -> Fix {
    Fix {
        group: Group::LostFiles,
        action,
        edits: vec![edit],
        details: Value::Null,
        appends_snapshot: true,
    }
}

/// A lost commit, and the unreferenced files that were written for it.
pub struct Loss<'a> {
    pub change: TableChange,
    pub span: Lifetime,
    candidates: Vec<&'a Stray>,
}

impl<'a> Loss<'a> {
    pub fn all(files: &'a ListedFiles, is_wanted: impl Fn(Verb) -> bool) -> Vec<Self> {
        let mut written_for = HashMap::<TableChange, Vec<&Stray>>::new();
        for stray in &files.strays {
            if let Some(commit) = stray.next_commit {
                written_for.entry(commit).or_default().push(stray);
            }
        }
        let mut losses = Vec::new();
        for &LostCommit { change, span } in files
            .lost_commits
            .iter()
            .filter(|lost| is_wanted(lost.change.verb))
        {
            losses.push(Self {
                change,
                span,
                candidates: written_for.remove(&change).unwrap_or_default(),
            });
        }
        losses
    }

    /// The commit's file, if exactly one fits.
    pub fn only_file(&self) -> Option<&'a str> {
        match self.candidates[..] {
            [stray] => Some(&stray.path),
            _ => None,
        }
    }

    pub fn finding(&self, check: &'static Check, mut message: String, model: &Model) -> Finding {
        match self.candidates[..] {
            [] => {}
            [stray] => {
                message += &format!(" Its file is {}.", paths::without_credentials(&stray.path))
            }
            _ => {
                message += &format!(
                    " {} files that the catalog does not list were written for it.",
                    self.candidates.len()
                )
            }
        }
        let TableChange {
            table_id,
            snapshot,
            verb,
        } = self.change;
        // One commit can lose both a file and inlined rows.
        let is_inlined = matches!(verb, Verb::InlinedInsert | Verb::InlinedDelete);
        let mut finding = check
            .found(message)
            .at_row(RowId::Changes(snapshot))
            .in_table(table_id)
            .instance(is_inlined.into());
        if let Some(path) = self.only_file() {
            finding = finding.with_path(path);
        }
        if !self.candidates.is_empty() {
            let rows = self
                .candidates
                .iter()
                .try_fold(0u64, |sum, stray| sum.checked_add(stray.rows?));
            finding = finding
                .affecting_rows(rows)
                .involving(self.candidates.iter().map(|stray| &stray.path));
        }
        lasting(finding, self.span, model)
    }
}
