//! Whether a later file may hold a lost file's rows again, and which of thousands of lost files that goes for.

use std::ops::Range;

use super::model::Model;
use crate::files::{Bounds, Footer, ValueKind};
use crate::lake::sorted::with_key;
use crate::lake::{ColumnId, TableId};

/// How many files, or smaller groups, make a group.
const GROUP_SIZE: usize = 16;

/// What a footer shows of a file's values.
pub(super) struct Values {
    rows: u64,
    /// Those that have both bounds, by id.
    columns: Vec<Bounded>,
}

struct Bounded {
    id: ColumnId,
    is_time: bool,
    bounds: Bounds<'static>,
}

impl Values {
    pub fn of(footer: &Footer, table_id: TableId, model: &Model) -> Self {
        let mut columns = Vec::new();
        for (position, field_id) in footer.fields() {
            let versions = field_id.map(|id| model.column_versions(table_id, ColumnId(id)));
            if let Some(column) = versions.and_then(<[_]>::last)
                && let Some(kind) = ValueKind::of(&column.data_type)
            {
                let bounds = footer.facts(position, Some(kind)).outer;
                if bounds.min.is_some() && bounds.max.is_some() {
                    columns.push(Bounded {
                        id: column.id,
                        is_time: matches!(kind, ValueKind::Timestamp { .. }),
                        bounds,
                    });
                }
            }
        }
        columns.sort_by_key(|column| column.id);
        columns.dedup_by_key(|column| column.id);
        columns.shrink_to_fit();
        Self {
            rows: footer.rows(),
            columns,
        }
    }

    fn bounds_of(&self, id: ColumnId) -> Option<&Bounds<'static>> {
        let column = with_key(&self.columns, id, |column| column.id).first()?;
        Some(&column.bounds)
    }

    /// Whether the later file may hold all of these rows, or nothing but some of them, or the same with a new time.
    fn may_be_repeated_by(&self, later: &Self) -> bool {
        let (mut shared, mut has_same_range) = (0, false);
        let (mut is_within, mut is_around) = (true, true);
        let mut differs_only_in_time = self.rows == later.rows;
        for column in &self.columns {
            let (own, Some(other)) = (&column.bounds, later.bounds_of(column.id)) else {
                continue;
            };
            shared += 1;
            is_within &= !own.reaches_outside(other);
            is_around &= !other.reaches_outside(own);
            has_same_range |= own == other && own.min != own.max;
            differs_only_in_time &= own == other || column.is_time;
            if !is_within && !is_around && !differs_only_in_time {
                return false;
            }
        }
        if shared == 0 {
            return self.rows == later.rows;
        }
        is_within || is_around || (differs_only_in_time && has_same_range)
    }
}

/// The lost files for which no repeat has been found yet, in a tree of groups. Neighbours in time have similar values,
/// so a group's extremes mostly rule all its files out at once.
pub(super) struct Unrepeated<'a> {
    /// `None` once it is removed.
    files: Vec<Option<&'a Values>>,
    /// The groups of files, then the groups of those, and so on up to one.
    levels: Vec<Vec<Group>>,
}

#[derive(Clone)]
struct Group {
    files_left: usize,
    /// Those that any of its files has, by id.
    columns: Vec<Extremes>,
}

#[derive(Clone)]
struct Extremes {
    id: ColumnId,
    is_time: bool,
    is_in_all: bool,
    /// The lowest minimum and the highest maximum.
    outer: Bounds<'static>,
    /// The highest minimum and the lowest maximum.
    inner: Bounds<'static>,
}

impl<'a> Unrepeated<'a> {
    pub fn new(files: Vec<&'a Values>) -> Self {
        let of_files =
            |files: &[&Values]| files.iter().map(|file| Group::of(file)).reduce(Group::join);
        let of_groups = |groups: &[Group]| groups.iter().cloned().reduce(Group::join);
        let mut levels = vec![Vec::from_iter(
            files.chunks(GROUP_SIZE).filter_map(of_files),
        )];
        while let Some(groups) = levels.last().filter(|groups| groups.len() > 1) {
            levels.push(groups.chunks(GROUP_SIZE).filter_map(of_groups).collect());
        }
        Self {
            files: files.into_iter().map(Some).collect(),
            levels,
        }
    }

    pub fn remove(&mut self, mut position: usize) {
        if self.files[position].take().is_some() {
            for groups in &mut self.levels {
                position /= GROUP_SIZE;
                groups[position].files_left -= 1;
            }
        }
    }

    /// The positions, among these, of the files that the later one may repeat.
    pub fn repeated_by(&self, later: &Values, among: Range<usize>) -> Vec<usize> {
        let mut found = Vec::new();
        let mut to_search = vec![(self.levels.len() - 1, 0)];
        while let Some((level, position)) = to_search.pop() {
            let width = GROUP_SIZE.pow(level as u32 + 1);
            let files =
                (position * width).max(among.start)..((position + 1) * width).min(among.end);
            let group = self.levels[level].get(position);
            if files.is_empty() || !group.is_some_and(|group| group.may_have_repeat_in(later)) {
                continue;
            }
            if level == 0 {
                let is_repeated = |own: &Values| own.may_be_repeated_by(later);
                found.extend(files.filter(|&at| self.files[at].is_some_and(is_repeated)));
            } else {
                let smaller = position * GROUP_SIZE..(position + 1) * GROUP_SIZE;
                to_search.extend(smaller.map(|at| (level - 1, at)));
            }
        }
        found
    }
}

impl Group {
    fn of(file: &Values) -> Self {
        let columns = file.columns.iter().map(|column| Extremes {
            id: column.id,
            is_time: column.is_time,
            is_in_all: true,
            outer: column.bounds.clone(),
            inner: column.bounds.clone(),
        });
        Self {
            files_left: 1,
            columns: columns.collect(),
        }
    }

    fn join(mut self, other: Self) -> Self {
        self.files_left += other.files_left;
        for own in &mut self.columns {
            own.is_in_all &= !with_key(&other.columns, own.id, |column| column.id).is_empty();
        }
        for mut column in other.columns {
            match self.columns.binary_search_by_key(&column.id, |own| own.id) {
                Ok(position) => self.columns[position].join(column),
                Err(position) => {
                    column.is_in_all = false;
                    self.columns.insert(position, column);
                }
            }
        }
        self
    }

    /// False only if [`Values::may_be_repeated_by`] is false for each of its files.
    fn may_have_repeat_in(&self, later: &Values) -> bool {
        let (mut may_be_within, mut may_be_around) = (true, true);
        let (mut may_differ_only_in_time, mut may_have_same_range) = (true, false);
        for column in &self.columns {
            let Some(other) = later.bounds_of(column.id) else {
                continue;
            };
            let is_within = !column.inner.reaches_outside(other);
            let is_around = !other.reaches_outside(&column.outer);
            let may_be_equal = is_within && is_around;
            may_have_same_range |= may_be_equal && other.min != other.max;
            // A file that lacks the column is not compared by it.
            if column.is_in_all {
                may_be_within &= is_within;
                may_be_around &= is_around;
                may_differ_only_in_time &= may_be_equal || column.is_time;
            }
        }
        let may_match =
            may_be_within || may_be_around || (may_differ_only_in_time && may_have_same_range);
        self.files_left > 0 && may_match
    }
}

impl Extremes {
    fn join(&mut self, other: Self) {
        self.is_in_all &= other.is_in_all;
        self.outer = std::mem::take(&mut self.outer).union(other.outer);
        if other.inner.min > self.inner.min {
            self.inner.min = other.inner.min;
        }
        if other.inner.max < self.inner.max {
            self.inner.max = other.inner.max;
        }
    }
}
