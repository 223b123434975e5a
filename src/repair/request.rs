//! What the caller asked a repair to do, on either kind of catalog.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use crate::checks::{Edit, FileDepth, Finding, Fix, Group, Options, Remedy};
use crate::files::{Listing, Object};
use crate::lake::{TableId, paths};

/// One fix can uncover the next. No chain of them is known to be longer than half of this.
const MOST_ROUNDS: usize = 8;
const REWRITING_ACTION: &str = "remove_deleted_rows";

#[derive(Debug, Clone)]
pub struct Request {
    pub groups: BTreeSet<Group>,
    /// The ids of checks whose findings are mended, whatever their group.
    pub checks: BTreeSet<&'static str>,
    /// Plans again on top of its own steps, until nothing more can be mended.
    pub is_all: bool,
    /// `None` reads as deeply as the chosen repairs need.
    pub files: Option<FileDepth>,
    /// `None` mends every table. Faults that belong to no table are mended either way.
    pub tables: Option<BTreeSet<TableId>>,
    /// Paths, as they were typed.
    pub register_files: Vec<String>,
    pub retire_files: Vec<String>,
    /// The result is not for RockLake's server, so nothing is done for its sake.
    pub ignores_serving: bool,
    /// A lost DELETE gets its delete file, and no data file is written again or copied.
    pub keeps_data_files: bool,
    pub confirm: bool,
    pub plan_id: Option<String>,
    /// How long the WAL must stay as it is before we take it for idle.
    pub watch: Duration,
}

impl Default for Request {
    fn default() -> Self {
        let groups = Group::ALL.iter().copied();
        Self {
            groups: groups.filter(|group| group.is_default()).collect(),
            checks: BTreeSet::new(),
            is_all: false,
            files: None,
            tables: None,
            register_files: Vec::new(),
            retire_files: Vec::new(),
            ignores_serving: false,
            keeps_data_files: false,
            confirm: false,
            plan_id: None,
            watch: Duration::from_secs(2),
        }
    }
}

impl Request {
    /// Mends nothing.
    pub fn none() -> Self {
        Self {
            groups: BTreeSet::new(),
            ..Self::default()
        }
    }

    pub fn all() -> Self {
        let groups = Group::ALL.iter().copied();
        Self {
            groups: groups.filter(|group| group.is_part_of_all()).collect(),
            is_all: true,
            ..Self::default()
        }
    }

    /// Whether the finding has a fix, and it was asked for.
    pub fn chooses(&self, finding: &Finding) -> bool {
        finding.fix.is_some() && self.fix_for(finding, &self.groups).is_some()
    }

    /// The fix that these groups or a named check ask for.
    pub fn fix_for<'a>(&self, finding: &'a Finding, groups: &BTreeSet<Group>) -> Option<&'a Fix> {
        if self.ignores_serving && finding.is_about_serving() {
            return None;
        }
        let remedy = finding.fix.as_ref().and_then(Fix::remedy);
        if self.keeps_data_files && matches!(remedy, Some(Remedy::CopyFile(..))) {
            return None;
        }
        let is_asked_for =
            |fix: &&Fix| groups.contains(&fix.group) || self.checks.contains(finding.check.id);
        let is_file_asked_for = |fix: &&Fix| {
            let registers_data_file = matches!(fix.edits[..], [Edit::RegisterData { .. }]);
            groups.contains(&fix.group)
                || (registers_data_file && groups.contains(&Group::LostDataFiles))
        };
        let whole = finding.fix.as_ref().filter(is_asked_for);
        if self.keeps_data_files && whole.is_some_and(|fix| fix.action == REWRITING_ACTION) {
            return finding.single_file_fix.as_ref();
        }
        whole.or(finding.single_file_fix.as_ref().filter(is_file_asked_for))
    }

    pub fn selects(&self, table_id: Option<TableId>) -> bool {
        let choice = self.tables.as_ref().zip(table_id);
        choice.is_none_or(|(tables, id)| tables.contains(&id))
    }

    pub fn names_files(&self) -> bool {
        !self.register_files.is_empty() || !self.retire_files.is_empty()
    }

    /// The listed files that have the name of one to register or retire, by that name.
    pub(super) fn namesakes_in<'l>(
        &self,
        listing: &'l Listing,
    ) -> HashMap<&'l str, Vec<&'l Object>> {
        let typed = self.register_files.iter().chain(&self.retire_files);
        let spellings = typed.flat_map(|path| [path.as_str(), path.trim()]);
        let names: HashSet<_> = spellings.map(paths::file_name).collect();
        let mut namesakes = HashMap::<_, Vec<_>>::new();
        for object in listing.objects() {
            if names.contains(object.name()) {
                namesakes.entry(object.name()).or_default().push(object);
            }
        }
        namesakes
    }

    /// Whether it is among `errors_before` and `errors_after`. Only `all` takes on what the server answers wrongly.
    pub fn counts(&self, finding: &Finding) -> bool {
        let is_in_scope = self.is_all || !finding.is_about_serving();
        finding.priority.is_error()
            && !finding.is_past()
            && is_in_scope
            && self.selects(finding.table_id)
    }

    /// How often the plan may be extended by a verify on top of its steps so far.
    pub fn rounds(&self) -> usize {
        if self.is_all { MOST_ROUNDS } else { 1 }
    }

    /// For the verify that a plan is made from.
    pub fn options(&self) -> Options {
        let needed = if self.is_all || !self.checks.is_empty() {
            FileDepth::Footers
        } else {
            FileDepth::List
        };
        Options {
            max_per_check: usize::MAX,
            is_planning: true,
            files: Some(self.files.unwrap_or(needed)),
            ..Options::default()
        }
    }
}
