//! `register_files` and `retire_files`: the operator decides what storage cannot.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::fixes::Context;
use super::fixes::lost_commit::LostCommit;
use super::request::Request;
use super::step::{Origin, REGISTER_FILES, RETIRE_FILES, Status, Step};
use super::task::{Task, Work};
use crate::catalog::entities::{DATA_FILE, DELETE_FILE, DataFile, DeleteFile};
use crate::catalog::{Catalog, Fields, paths};
use crate::checks::rules::commits::deletes::DELETE_LOST;
use crate::checks::rules::lifetimes::LIFETIME_PAST_LATEST;
use crate::checks::{Edit, Finding, Outcome};
use crate::error::{Error, Result};
use crate::files::{Listing, Lookup, Object, TableDirectories};
use crate::lake::{FileId, RowId, SnapshotId, TableId};
use crate::store::Location;
use crate::text::counted;

const MOST_IN_REASON: usize = 3;

/// A table, and the lost commit that a file belongs to if any does.
pub(super) type Subject = (TableId, Option<SnapshotId>);

#[derive(Default)]
pub(super) struct Decisions<'a> {
    pub tasks: BTreeMap<Subject, Task<'a>>,
    /// For the files that are as the operator wants them already.
    pub left: Vec<Step>,
}

pub(super) fn decisions<'a>(
    catalog: &Catalog,
    context: &Context,
    request: &Request,
    outcome: &'a Outcome,
) -> Result<Decisions<'a>> {
    if !request.names_files() {
        return Ok(Decisions::default());
    }
    if outcome
        .findings
        .iter()
        .any(|finding| finding.check.is(&LIFETIME_PAST_LATEST))
    {
        return Err(Error::Refused(
            "rows begin or end past the latest snapshot, and a new snapshot would publish them. Deal with lifetime_past_latest first.".into(),
        ));
    }
    let mut decider = Decider::new(catalog, context, request, outcome)?;
    for typed in &request.register_files {
        decider.register(typed)?;
    }
    for typed in &request.retire_files {
        decider.retire(typed)?;
    }
    let losses = losses_by_file(outcome);
    let mut tasks = BTreeMap::new();
    for (subject, decision) in decider.decided {
        tasks.insert(subject, decision.into_task(subject, outcome, &losses));
    }
    Ok(Decisions {
        tasks,
        left: decider.left,
    })
}

/// The positions of the findings of lost commits, by the names of their files.
type Losses<'a> = HashMap<&'a str, Vec<usize>>;

fn losses_by_file(outcome: &Outcome) -> Losses<'_> {
    let mut losses = Losses::new();
    for (position, finding) in outcome.findings.iter().enumerate() {
        if finding.lost_part.is_some() {
            for path in finding.paths() {
                losses
                    .entry(paths::file_name(path))
                    .or_default()
                    .push(position);
            }
        }
    }
    losses
}

/// The files of one subject, by their resolved paths.
#[derive(Default)]
struct Decision {
    registered: Vec<String>,
    retired: Vec<String>,
    edits: Vec<Edit>,
}

impl Decision {
    fn into_task<'a>(
        mut self,
        (table_id, snapshot): Subject,
        outcome: &'a Outcome,
        losses: &Losses,
    ) -> Task<'a> {
        let named = self.registered.iter().chain(&self.retired);
        let names: HashSet<_> = named.map(|path| paths::file_name(path)).collect();
        let involved = names.iter().filter_map(|name| losses.get(name)).flatten();
        let involved: BTreeSet<_> = involved.copied().collect();
        let mut mends: Vec<_> = involved.iter().map(|&at| &outcome.findings[at]).collect();
        mends.retain(|finding| {
            finding.table_id == Some(table_id)
                && !finding.is_past()
                && finding.is_settled_by(|path| names.contains(paths::file_name(path)))
        });
        let applies_deletes = self
            .edits
            .iter()
            .any(|edit| matches!(edit, Edit::RegisterDeletes { .. }));
        if let Some(snapshot) = snapshot
            && applies_deletes
            && mends.iter().any(|finding| finding.check.is(&DELETE_LOST))
        {
            self.edits.push(Edit::RemoveReplaced { table_id, snapshot });
        }
        let (repair, action) = if self.registered.is_empty() {
            (RETIRE_FILES, "retire_file")
        } else {
            (REGISTER_FILES, "register_file")
        };
        let reasons = [
            reason(REGISTER_FILES, &self.registered),
            reason(RETIRE_FILES, &self.retired),
        ];
        let origin = Origin {
            repair: Some(repair.into()),
            action: Some(action.into()),
            check_id: mends.first().map(|finding| finding.check.id.into()),
            reason: Vec::from_iter(reasons.into_iter().flatten()).join(" "),
        };
        Task {
            origin: origin.into(),
            key: None,
            table_id: Some(table_id),
            work: Work::Commit(LostCommit {
                table_id,
                snapshot,
                edits: self.edits,
                mends,
            }),
        }
    }
}

fn reason(parameter: &str, files: &[String]) -> Option<String> {
    let names: Vec<_> = files.iter().map(|path| paths::file_name(path)).collect();
    match names.len() {
        0 => None,
        1..=MOST_IN_REASON => Some(format!("{parameter} names {}.", names.join(", "))),
        count => Some(format!(
            "{parameter} names {}, starting with {}.",
            counted(count, "file"),
            names[0]
        )),
    }
}

/// A stored row of a data or delete file.
struct Registered {
    row: RowId,
    table_id: TableId,
    /// Resolved.
    path: String,
    is_live: bool,
}

struct Decider<'a> {
    context: &'a Context,
    /// Those in the lineage of a named file.
    rows: HashMap<u64, Vec<Registered>>,
    /// The lost commit that has a file of this name among its candidates, with the file's path.
    candidates: HashMap<&'a str, (Subject, &'a str)>,
    directories: Option<TableDirectories>,
    /// The listed files that have the name of a named one.
    namesakes: HashMap<&'a str, Vec<&'a Object>>,
    decided: BTreeMap<Subject, Decision>,
    /// The parameter that has named each resolved path.
    seen: HashMap<String, &'static str>,
    left: Vec<Step>,
}

impl<'a> Decider<'a> {
    fn new(
        catalog: &Catalog,
        context: &'a Context,
        request: &Request,
        outcome: &'a Outcome,
    ) -> Result<Self> {
        let mut candidates = HashMap::new();
        let is_open = |finding: &&Finding| !finding.is_past();
        for finding in outcome.findings.iter().filter(is_open) {
            if let (Some(table_id), Some(part)) = (finding.table_id, finding.lost_part) {
                for path in finding.paths() {
                    let subject = (table_id, Some(part.snapshot));
                    candidates
                        .entry(paths::file_name(path))
                        .or_insert((subject, path.as_str()));
                }
            }
        }
        let listing = context.listing().ok();
        Ok(Self {
            context,
            namesakes: listing
                .map(|own| request.namesakes_in(own))
                .unwrap_or_default(),
            rows: rows_of_named_files(catalog, context, request)?,
            candidates,
            directories: listing.map(|listing| TableDirectories::new(listing, &context.names)),
            decided: BTreeMap::new(),
            seen: HashMap::new(),
            left: Vec::new(),
        })
    }

    fn register(&mut self, typed: &str) -> Result<()> {
        let refuse = |problem: &str| bad_path(REGISTER_FILES, typed, problem);
        let (Ok(listing), Some(directories)) = (self.context.listing(), &self.directories) else {
            return Err(refuse(
                "cannot be looked for, since the data path is not known. Pass data_root",
            ));
        };
        let Some(object) = self.find(listing, typed) else {
            return Err(refuse(
                "is not one file under the data root. Take its path from rocklake_verify()",
            ));
        };
        let path = listing.location(object).to_string();
        let mut tables = directories.tables_of(object).to_vec();
        tables.retain(|&id| self.context.is_live(id));
        let subject = match (self.candidates.get(object.name()), &tables[..]) {
            (Some(&(subject, candidate)), _) if candidate == path => subject,
            (_, &[table_id]) => (table_id, None),
            _ => {
                return Err(refuse(
                    "is not in the directory of exactly one live table. Move it there first",
                ));
            }
        };
        if !self.is_first_mention(REGISTER_FILES, &path)? {
            return Ok(());
        }
        if self.rows_like(&path).any(|row| row.is_live) {
            self.skip(
                REGISTER_FILES,
                &path,
                "The file is part of its table already.",
            );
            return Ok(());
        }
        let decision = self.decided.entry(subject).or_default();
        let table_id = subject.0;
        decision.registered.push(path.clone());
        decision.edits.push(if object.holds_deletes() {
            Edit::RegisterDeletes { table_id, path }
        } else {
            Edit::RegisterData { table_id, path }
        });
        Ok(())
    }

    fn retire(&mut self, typed: &str) -> Result<()> {
        let refuse = |problem: &str| bad_path(RETIRE_FILES, typed, problem);
        let candidate = self.candidates.get(paths::file_name(typed)).copied();
        let candidate = candidate.filter(|(_, path)| names_path(typed, path));
        let mut named: Vec<_> = self
            .rows_like(typed)
            .filter(|row| names_path(typed, &row.path))
            .collect();
        // The newest row of a live file.
        named.sort_by_key(|row| row.is_live);
        let (subject, path, edit) = match (named.last(), candidate) {
            (Some(row), _)
                if named
                    .iter()
                    .any(|other| other.is_live && other.path != row.path) =>
            {
                return Err(refuse("fits several live files. Give its whole path"));
            }
            (Some(row), _) => {
                let subject = candidate.map_or((row.table_id, None), |(subject, _)| subject);
                let is_live = self
                    .rows_like(&row.path)
                    .any(|own| own.is_live && own.table_id == row.table_id);
                (
                    subject,
                    row.path.clone(),
                    is_live.then(|| Edit::End(row.row.clone())),
                )
            }
            (None, Some((subject, path))) => (subject, path.to_owned(), None),
            (None, None) => match self
                .context
                .listing()
                .ok()
                .and_then(|listing| self.find(listing, typed))
            {
                Some(_) => ((TableId::NONE, None), typed.to_owned(), None),
                None => {
                    return Err(refuse(
                        "is no file of the lake. rocklake_files() lists them",
                    ));
                }
            },
        };
        if !self.is_first_mention(RETIRE_FILES, &path)? {
            return Ok(());
        }
        if edit.is_none() && candidate.is_none() {
            self.skip(
                RETIRE_FILES,
                &path,
                "The file is no part of any table, so there is nothing to end.",
            );
            return Ok(());
        }
        let decision = self.decided.entry(subject).or_default();
        decision.retired.push(path);
        decision.edits.extend(edit);
        Ok(())
    }

    /// `typed` is a whole path, one below the working directory or the data root, or the end of just one path.
    fn find(&self, listing: &'a Listing, typed: &str) -> Option<&'a Object> {
        if let Ok(place) = Location::parse(typed)
            && let Lookup::Listed(object) = listing.find(&place.to_string())
        {
            return Some(object);
        }
        let namesakes = self.namesakes.get(paths::file_name(typed))?.iter().copied();
        let mut fitting = namesakes.filter(|object| ends_with_path(object.path.as_ref(), typed));
        fitting.next().filter(|_| fitting.next().is_none())
    }

    fn rows_like(&self, path: &str) -> impl Iterator<Item = &Registered> + use<'_> {
        self.rows.get(&paths::lineage(path)).into_iter().flatten()
    }

    fn is_first_mention(&mut self, parameter: &'static str, path: &str) -> Result<bool> {
        match self.seen.insert(path.into(), parameter) {
            None => Ok(true),
            Some(earlier) if earlier == parameter => Ok(false),
            Some(_) => Err(bad_path(
                parameter,
                path,
                "register_files names too. Leave it out of one",
            )),
        }
    }

    fn skip(&mut self, parameter: &str, path: &str, advice: &str) {
        let origin = Origin {
            repair: Some(parameter.into()),
            reason: reason(parameter, &[path.into()]).unwrap_or_default(),
            ..Origin::default()
        };
        self.left
            .push(Step::left(Status::Skipped, origin, None, advice.into()));
    }
}

fn rows_of_named_files(
    catalog: &Catalog,
    context: &Context,
    request: &Request,
) -> Result<HashMap<u64, Vec<Registered>>> {
    let named = request.register_files.iter().chain(&request.retire_files);
    let mut rows: HashMap<_, _> = named
        .map(|typed| (paths::lineage(typed), Vec::new()))
        .collect();
    let mut deletes = HashMap::<u64, Vec<DeleteFile>>::new();
    catalog.each_readable(DELETE_FILE.range(), |file: DeleteFile| {
        if rows.contains_key(&paths::lineage(&file.path)) {
            deletes.entry(file.data_file_id).or_default().push(file);
        }
    })?;
    catalog.each_readable(DATA_FILE.range(), |file: DataFile| {
        let (table_id, data_file) = (TableId(file.table_id), FileId(file.data_file_id));
        if let Some(same) = rows.get_mut(&paths::lineage(&file.path)) {
            same.push(Registered {
                row: RowId::DataFile {
                    table: table_id,
                    file: data_file,
                },
                table_id,
                path: context.path_of(&file),
                is_live: file.lifetime().is_open(),
            });
        }
        for row in deletes.remove(&data_file.0).unwrap_or_default() {
            rows.entry(paths::lineage(&row.path))
                .or_default()
                .push(Registered {
                    row: RowId::DeleteFile {
                        data_file,
                        delete_file: FileId(row.delete_file_id),
                    },
                    table_id,
                    path: paths::resolve(&context.directory_of(table_id), &row),
                    is_live: row.lifetime().is_open(),
                });
        }
    })?;
    Ok(rows)
}

/// The file need not exist. Without a data root, `resolved` lacks its start.
fn names_path(typed: &str, resolved: &str) -> bool {
    let place =
        |parsed: Result<Location>| parsed.ok().map(|place| place.without_links().to_string());
    let typed_place = place(Location::parse(typed));
    ends_with_path(resolved, typed)
        || (paths::looks_relative(resolved) && ends_with_path(typed, resolved))
        || (typed_place.is_some() && typed_place == place(Location::of_stored(resolved)))
}

fn ends_with_path(path: &str, end: &str) -> bool {
    path.strip_suffix(end)
        .is_some_and(|start| start.is_empty() || start.ends_with('/'))
}

fn bad_path(parameter: &str, typed: &str, problem: &str) -> Error {
    let shown = paths::without_credentials(typed);
    Error::BadArgument(format!("{parameter} names {shown:?}, which {problem}."))
}
