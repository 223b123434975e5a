//! The schemas, tables, views and macros that a commit created and that have no row.

use std::collections::{HashMap, HashSet};

use crate::checks::engine::Model;
use crate::lake::sorted::with_key;
use crate::lake::{Creation, Object, ObjectKind, SnapshotId, UnreadableKind};

pub struct LostCreation<'a> {
    pub creation: &'a Creation,
    /// Where its name next appears, or [`SnapshotId::NEVER`].
    pub created_again_at: SnapshotId,
}

/// In snapshot order.
pub struct LostCreations<'a>(pub Vec<LostCreation<'a>>);

impl<'a> LostCreations<'a> {
    pub fn find(model: &'a Model) -> Self {
        use UnreadableKind::{Macro, Schema, Table, View};
        if [Schema, Table, View, Macro]
            .into_iter()
            .any(|kind| model.rows.unreadable.has_any(kind))
        {
            return Self(Vec::new());
        }
        let begins = Begins::of(model);
        let with_other_names = commits_that_may_have_renamed(model);
        let mut lost = Vec::new();
        for creation in model.changes().creations() {
            let created_again_at = begins.next(creation);
            let has_row = created_again_at == creation.snapshot;
            let may_be_renamed = with_other_names.contains(&(creation.kind, creation.snapshot));
            if !has_row && !may_be_renamed && model.history.keeps_rows_begun_at(creation.snapshot) {
                lost.push(LostCreation {
                    creation,
                    created_again_at,
                });
            }
        }
        Self(lost)
    }

    pub fn at(&self, snapshot: SnapshotId, kind: ObjectKind) -> impl Iterator<Item = &'a Creation> {
        let in_commit = with_key(&self.0, snapshot, |lost| lost.creation.snapshot);
        in_commit
            .iter()
            .map(|lost| lost.creation)
            .filter(move |creation| creation.kind == kind)
    }
}

/// A commit that creates and renames lists every name that it used, though only the last gets a row.
fn commits_that_may_have_renamed(model: &Model) -> HashSet<(ObjectKind, SnapshotId)> {
    let can_be_renamed = |object: &Object| {
        matches!(object.kind, ObjectKind::Table | ObjectKind::View) && !object.name.is_empty()
    };
    let mut commits: HashSet<_> = model
        .objects()
        .filter(can_be_renamed)
        .map(|object| (object.kind, object.lifetime.begin))
        .collect();
    // Columns without a table prove that one was lost.
    for begin in model.begins_of_lost_tables() {
        commits.remove(&(ObjectKind::Table, begin));
    }
    commits.retain(|&(_, snapshot)| model.changes().creations_at(snapshot).len() > 1);
    commits
}

#[derive(PartialEq, Eq, Hash)]
struct FullName<'a> {
    kind: ObjectKind,
    /// `None` if the schema has no row. That has its own finding, so the object counts under any schema name.
    schema: Option<&'a str>,
    name: &'a str,
}

/// The snapshots at which rows of each name begin, in order.
struct Begins<'a>(HashMap<FullName<'a>, Vec<SnapshotId>>);

impl<'a> Begins<'a> {
    fn of(model: &'a Model) -> Self {
        let mut begins = HashMap::<_, Vec<_>>::new();
        for object in model.objects() {
            let schema = match object.schema_id {
                Some(id) => model.names.schema_name(id),
                None => Some(""),
            };
            let name = FullName {
                kind: object.kind,
                schema,
                name: object.name,
            };
            begins.entry(name).or_default().push(object.lifetime.begin);
        }
        for snapshots in begins.values_mut() {
            snapshots.sort_unstable();
        }
        Self(begins)
    }

    /// The first begin of the created name, at or after its creation.
    fn next(&self, creation: &'a Creation) -> SnapshotId {
        let mut next = SnapshotId::NEVER;
        for schema in [Some(creation.schema.as_str()), None] {
            let name = FullName {
                kind: creation.kind,
                schema,
                name: &creation.name,
            };
            if let Some(begins) = self.0.get(&name)
                && let Some(&begin) =
                    begins.get(begins.partition_point(|&begin| begin < creation.snapshot))
            {
                next = next.min(begin);
            }
        }
        next
    }
}
