//! Puts back what a repair of a plain DuckLake changed, as long as nothing has been built on it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::audit;
use super::changes::{Changes, TIME_COLUMNS};
use super::draft::Draft;
use super::image::Image;
use super::protocol::{self, Order, Plan};
use crate::ducklake::{Datum, Metadata, Snapshots, Source, SqlTable, verify_held};
use crate::error::{Error, Result};
use crate::lake::{SnapshotChoice, TableId};
use crate::repair::audit::{Content, undo_of};
use crate::repair::draft::{Planned, Stop, manual};
use crate::repair::request::Request;
use crate::repair::rows::Handle;
use crate::repair::step::{Origin, Report, Step};
use crate::repair::undo::{no_such_repair, recorded_steps, undoing};
use crate::store::Call;

pub fn undo(call: &Call, source: &Source, repair_id: &str, confirm: bool) -> Result<Report> {
    let repair_id = repair_id.trim().to_ascii_uppercase();
    let entries = audit::entries(&Metadata::open(call, source)?)?;
    if let Some(earlier) = undo_of(&entries, &repair_id) {
        return earlier.already_done();
    }
    let order = Order {
        confirm,
        plan_id: None,
        undoes: Some(&repair_id),
    };
    protocol::run(
        call,
        source,
        &order,
        |metadata| plan(metadata, &repair_id),
        |metadata| {
            let request = Request::none();
            let outcome = verify_held(metadata, &request.options())?;
            Ok((
                Vec::new(),
                outcome.occurrences(|finding| request.counts(finding)),
            ))
        },
    )
}

fn plan(metadata: &mut Metadata, repair_id: &str) -> Result<Plan> {
    let entries = audit::entries(metadata)?;
    let address = metadata.address().to_string();
    let entry = entries.iter().find(|entry| entry.has_id(repair_id));
    let entry = entry.ok_or_else(|| no_such_repair(&address, repair_id))?;
    let steps = recorded_steps(entry, &address, repair_id)?;
    let refusal =
        |reason: String| Error::Refused(format!("repair {repair_id} cannot be undone. {reason}"));

    let snapshots = Snapshots::read(metadata)?;
    let latest = snapshots.choose(SnapshotChoice::Latest)?.id;
    if matches!(&entry.content, Content::Ours(own, _) if own.snapshot_id != latest.0) {
        return Err(refusal(format!(
            "Snapshot {latest} has been committed since, and would be lost. Undo later repairs first; after a client's commit, use rocklake_revert or rocklake_restore."
        )));
    }
    let appended = steps.iter().any(|step| {
        step.before.is_none()
            && step
                .object
                .as_ref()
                .is_some_and(|row| row.starts_with("ducklake_snapshot "))
    });
    if appended && snapshots.before(latest.0) + 1 != latest.0 {
        return Err(refusal("The snapshot before it has expired.".into()));
    }

    let mut undo = Undo {
        draft: Draft::new(metadata, latest),
        created: Vec::new(),
        as_left: HashMap::new(),
    };
    let mut origins = HashMap::<String, Arc<Origin>>::new();
    let mut origin_of = |step: &Step| -> Arc<Origin> {
        let origin = origins.entry(step.origin.reason.clone());
        origin
            .or_insert_with(|| undoing(&step.origin, repair_id).into())
            .clone()
    };
    for step in &steps {
        if let Some(Image::Table { name }) = step.after.as_deref().and_then(Image::decode) {
            undo.created.extend(
                undo.draft
                    .table(&name)
                    .map(|table| (table, origin_of(step))),
            );
        }
    }
    for step in steps.iter().rev() {
        undo.draft.origin = origin_of(step);
        match undo.take_back(step) {
            Ok(()) => {}
            Err(Stop::Manual(reason)) => return Err(refusal(reason)),
            Err(Stop::Failed(error)) => return Err(error),
        }
    }
    let mut changes = Changes::of(&undo.draft)?;
    for (table, origin) in &undo.created {
        changes.drop_table(undo.draft.metadata, table, origin)?;
    }
    Ok(Plan {
        changes,
        left: Vec::new(),
        latest: if appended { latest.previous() } else { latest },
        errors: None,
        store: None,
    })
}

type RowsByValues = HashMap<Vec<Datum>, Vec<Handle>>;

struct Undo<'a> {
    draft: Draft<'a>,
    created: Vec<(Arc<SqlTable>, Arc<Origin>)>,
    /// The stored rows of a SQL table and a table id, by their values.
    as_left: HashMap<(String, Option<u64>), RowsByValues>,
}

impl Undo<'_> {
    /// The files that the repair wrote stay, since no row will name them.
    fn take_back(&mut self, step: &Step) -> Planned {
        let label = step.object.as_deref().unwrap_or_default();
        let (before, after) = (
            self.row_in(&step.before, label)?,
            self.row_in(&step.after, label)?,
        );
        let Some((table, _)) = after.as_ref().or(before.as_ref()) else {
            return Ok(());
        };
        if self
            .created
            .iter()
            .any(|(created, _)| created.name == table.name)
        {
            return Ok(());
        }
        let table = table.clone();
        let before = before.map(|(_, values)| values);
        let Some((_, after)) = after else {
            return self.draft.add(&table, before.unwrap_or_default()).map(drop);
        };
        match self.find(&table, &after)? {
            Some(row) => self.draft.set(row, before),
            None => manual(format!("{label} has changed since.")),
        }
    }

    fn row_in(
        &mut self,
        image: &Option<Vec<u8>>,
        label: &str,
    ) -> Planned<Option<(Arc<SqlTable>, Vec<Datum>)>> {
        let (name, mut values): (String, BTreeMap<_, _>) = match image.as_deref().map(Image::decode)
        {
            Some(Some(Image::Row { table, values })) => (table, values),
            Some(None) => {
                return manual(
                    "Its audit entry does not decode. Restore the lake from a backup instead.",
                );
            }
            _ => return Ok(None),
        };
        let table = self
            .draft
            .table(&name)
            .filter(|table| table.columns.len() == values.len());
        let Some(table) = table else {
            return manual(format!(
                "The table of {label} has been dropped or migrated since."
            ));
        };
        let values = table
            .columns
            .iter()
            .map(|column| values.remove(&column.name).unwrap_or_default());
        let values = values.collect();
        Ok(Some((table, values)))
    }

    fn find(&mut self, table: &SqlTable, values: &[Datum]) -> Planned<Option<Handle>> {
        let timeless = |values: &[Datum]| -> Vec<Datum> {
            let cells = values.iter().zip(&table.columns);
            let others = cells.filter(|(_, column)| !TIME_COLUMNS.contains(&column.name.as_str()));
            others.map(|(value, _)| value.clone()).collect()
        };
        let owner = table.position("table_id").and_then(|at| values[at].id());
        let owner = owner.filter(|_| !super::draft::holds_user_rows(table));
        let place = (table.name.clone(), owner);
        if !self.as_left.contains_key(&place) {
            let mut rows = HashMap::<_, Vec<_>>::new();
            for handle in self.draft.rows(table, owner.map(TableId))? {
                if self.draft.slots[handle.0].origin.is_none() {
                    rows.entry(timeless(&self.draft.values(handle)?))
                        .or_default()
                        .push(handle);
                }
            }
            self.as_left.insert(place.clone(), rows);
        }
        let rows = self
            .as_left
            .get_mut(&place)
            .and_then(|rows| rows.get_mut(&timeless(values)));
        Ok(rows.and_then(Vec::pop))
    }
}
