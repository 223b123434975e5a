//! What a new catalog got and did not get, by table.

use std::collections::BTreeMap;

use crate::catalog::entities::{Schema, Table};
use crate::text::counted;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remark {
    Repaired,
    /// The new catalog lacks it.
    Lost,
    /// The new catalog may give wrong answers because of it.
    Uncertain,
    /// It changes no answer.
    Note,
}

/// One table, or the lake as a whole.
#[derive(Default)]
pub struct Account {
    pub data_files: u64,
    pub delete_files: u64,
    pub inlined_rows: u64,
    sentences: Vec<(Remark, String)>,
    /// By the thing that is counted, and what is said of it.
    counts: BTreeMap<(Remark, &'static str, &'static str), u64>,
}

impl Account {
    pub fn remarks(&self, wanted: Remark) -> Vec<String> {
        let mut remarks = Vec::new();
        for (&(remark, noun, predicate), &count) in &self.counts {
            if remark == wanted {
                remarks.push(format!("{} {predicate}", counted(count, noun)));
            }
        }
        let sentences = self.sentences.iter().filter(|(own, _)| *own == wanted);
        remarks.extend(sentences.map(|(_, sentence)| sentence.clone()));
        remarks
    }

    pub fn verdict(&self) -> &'static str {
        let has = |remark| !self.remarks(remark).is_empty();
        if has(Remark::Lost) {
            "incomplete"
        } else if has(Remark::Uncertain) {
            "uncertain"
        } else if has(Remark::Repaired) {
            "repaired"
        } else {
            "exact"
        }
    }
}

#[derive(Default)]
pub struct Ledger {
    /// `None` is the lake as a whole.
    accounts: BTreeMap<Option<u64>, Account>,
    schema_names: BTreeMap<u64, String>,
    /// The newest version of each.
    tables: BTreeMap<u64, Table>,
    pub(super) file_statistics: u64,
}

impl Ledger {
    pub fn account(&mut self, table_id: Option<u64>) -> &mut Account {
        self.accounts.entry(table_id).or_default()
    }

    pub fn say(&mut self, table_id: Option<u64>, remark: Remark, sentence: impl Into<String>) {
        let sentences = &mut self.account(table_id).sentences;
        sentences.push((remark, sentence.into()));
    }

    /// Adds to a remark that reads "`count` `noun`s `predicate`". The predicate must fit any count.
    pub fn count(
        &mut self,
        table_id: Option<u64>,
        remark: Remark,
        count: u64,
        noun: &'static str,
        predicate: &'static str,
    ) {
        if count > 0 {
            let counts = &mut self.account(table_id).counts;
            *counts.entry((remark, noun, predicate)).or_default() += count;
        }
    }

    pub(super) fn add_schema(&mut self, schema: Schema) {
        self.schema_names
            .insert(schema.schema_id, schema.schema_name);
    }

    pub(super) fn add_table(&mut self, table: Table) {
        self.account(Some(table.table_id));
        let known = self.tables.get(&table.table_id);
        if known.is_none_or(|known| known.begin_snapshot <= table.begin_snapshot) {
            self.tables.insert(table.table_id, table);
        }
    }

    pub fn table(&self, table_id: u64) -> Option<&Table> {
        self.tables.get(&table_id)
    }

    pub fn schema_name(&self, schema_id: u64) -> Option<&String> {
        self.schema_names.get(&schema_id)
    }

    /// The lake first, then its tables by id.
    pub fn accounts(&self) -> impl Iterator<Item = (Option<u64>, &Account)> {
        self.accounts.iter().map(|(id, account)| (*id, account))
    }

    /// Gives the lake's account the totals of its tables.
    pub(super) fn add_up(&mut self) {
        let tables = || self.accounts.range(Some(0)..).map(|(_, account)| account);
        let data_files = tables().map(|account| account.data_files).sum::<u64>();
        let delete_files = tables().map(|account| account.delete_files).sum::<u64>();
        let inlined_rows = tables().map(|account| account.inlined_rows).sum::<u64>();
        let lake = self.account(None);
        lake.data_files += data_files;
        lake.delete_files += delete_files;
        lake.inlined_rows += inlined_rows;
    }
}
