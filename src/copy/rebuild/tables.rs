//! Sorts files into tables, and names the tables after their directories.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::columns::Columns;
use super::survey::{DataFile, DeleteFile};
use crate::copy::ledger::{Ledger, Remark};
use crate::files::{Listing, Object};
use crate::text::clipped;

pub struct Table<'a> {
    pub id: u64,
    pub schema: String,
    pub name: String,
    /// Below the data root. It ends in a slash, unless it is the root itself.
    pub directory: &'a str,
    pub columns: Columns,
    /// In order, and never empty.
    pub files: Vec<DataFile<'a>>,
}

pub fn below_root<'a>(object: &'a Object, listing: &Listing) -> &'a str {
    let root = listing.store().root().path().as_ref();
    let key: &str = object.path.as_ref();
    key[root.len()..].trim_start_matches('/')
}

/// What lies above the file's name, and above the `key=value` directories of its partition.
fn directory_of<'a>(object: &'a Object, listing: &Listing) -> &'a str {
    let path = below_root(object, listing);
    let parts = path.split_inclusive('/');
    let of_table = parts.take_while(|part| part.ends_with('/') && !part.contains('='));
    &path[..of_table.map(str::len).sum()]
}

/// The tables have ids from 1, in the order of their first files.
pub fn sort_files<'a>(
    mut data: Vec<DataFile<'a>>,
    deletes: Vec<DeleteFile<'a>>,
    listing: &Listing,
    ledger: &mut Ledger,
) -> Vec<Table<'a>> {
    attach_deletes(&mut data, deletes, listing, ledger);
    let mut tables = Vec::<Table>::new();
    // The one with the newest file comes last.
    let mut by_directory = BTreeMap::<&str, Vec<usize>>::new();
    for file in data {
        let directory = directory_of(file.object, listing);
        let neighbours = by_directory.entry(directory).or_default();
        let fitting = neighbours
            .iter()
            .rposition(|&own| tables[own].columns.can_take(&file));
        let position = fitting.map_or(tables.len(), |own| neighbours.remove(own));
        neighbours.push(position);
        if position == tables.len() {
            let (schema, name) = names_of(directory, listing);
            tables.push(Table {
                id: position as u64 + 1,
                schema,
                name,
                directory,
                columns: Columns::default(),
                files: Vec::new(),
            });
        }
        let table = &mut tables[position];
        table.columns.take(&file, table.id);
        table.files.push(file);
    }
    make_names_unique(&mut tables);
    for table in &mut tables {
        list_guesses(table, by_directory[table.directory].len() > 1, ledger);
        for name in table.columns.make_names_unique() {
            let guess = format!(
                "The column {} got its id added, since a newer one has its name.",
                clipped(&name)
            );
            ledger.say(Some(table.id), Remark::Uncertain, guess);
        }
    }
    tables
}

fn attach_deletes<'a>(
    data: &mut [DataFile<'a>],
    deletes: Vec<DeleteFile<'a>>,
    listing: &Listing,
    ledger: &mut Ledger,
) {
    let mut by_name = HashMap::<&str, Vec<usize>>::new();
    for (position, file) in data.iter().enumerate() {
        by_name
            .entry(file.object.name())
            .or_default()
            .push(position);
    }
    for file in deletes {
        let directory = directory_of(file.object, listing);
        let mut named = by_name
            .get(&*file.data_file_name)
            .cloned()
            .unwrap_or_default();
        if named.len() > 1 {
            named.retain(|&own| directory_of(data[own].object, listing) == directory);
        }
        match named[..] {
            [only] if data[only].begin < file.begin => data[only].deletes.push(file),
            [] => {
                let why = "named a data file that is gone, and stayed out.";
                ledger.count(None, Remark::Note, 1, "delete file", why);
            }
            _ => {
                let path = clipped(below_root(file.object, listing));
                let why = "names a data file that is newer than itself, or several";
                ledger.say(
                    None,
                    Remark::Lost,
                    format!("{path} {why}. Its rows are back."),
                );
            }
        }
    }
}

/// DuckLake keeps a table in `<schema>/<table>/`, and RockLake in `<table>/`.
fn names_of(directory: &str, listing: &Listing) -> (String, String) {
    let parts: Vec<_> = directory.split_terminator('/').collect();
    let root = listing.store().root().path().filename();
    match parts.as_slice() {
        [] => ("main".into(), root.unwrap_or("data").into()),
        [table] => ("main".into(), (*table).into()),
        [schema, rest @ ..] => ((*schema).into(), rest.join("_")),
    }
}

/// The table with the newest file keeps the name. Names ignore letter case.
fn make_names_unique(tables: &mut [Table]) {
    let mut newest_first: Vec<_> = tables.iter_mut().collect();
    newest_first.sort_by_key(|table| std::cmp::Reverse(table.files.last().map(|own| own.begin)));
    let mut schemas = HashMap::from([("main".to_owned(), "main".to_owned())]);
    let mut taken = HashSet::new();
    for table in newest_first {
        let schema = schemas.entry(table.schema.to_lowercase());
        table.schema = schema.or_insert(table.schema.clone()).clone();
        while !taken.insert((table.schema.clone(), table.name.to_lowercase())) {
            table.name = format!("{}_{}", table.name, table.id);
        }
    }
}

fn list_guesses(table: &Table, shares_directory: bool, ledger: &mut Ledger) {
    let mut guess = |sentence: String| ledger.say(Some(table.id), Remark::Uncertain, sentence);
    guess(format!(
        "It is made of the files in {:?}. They do not show inlined rows and deletes, files that were deleted whole, \
         failed commits, or whether the table was renamed or dropped.",
        clipped(table.directory)
    ));
    if shares_directory {
        guess(
            "That directory also has files with other columns, which were taken for another table."
                .into(),
        );
    }
    let created = table.files[0].begin;
    for column in table.columns.0.values() {
        let name = clipped(&column.column_name);
        if column.end_snapshot.is_some() {
            guess(format!(
                "The column {name} is not in the newest file, and was taken for dropped."
            ));
        } else if column.begin_snapshot > created {
            guess(format!(
                "The column {name} is NULL in older files. If it was added with a default, that is lost."
            ));
        }
    }
    for file in &table.files {
        let name = clipped(file.object.name());
        if file
            .deletes
            .windows(2)
            .any(|pair| pair[1].rows <= pair[0].rows)
        {
            guess(format!(
                "The delete files of {name} do not build on each other. The newest was taken."
            ));
        }
    }
    let foreign = table.files.iter().filter(|file| file.is_foreign()).count() as u64;
    let why = "had no field ids, so columns were matched by name.";
    ledger.count(Some(table.id), Remark::Uncertain, foreign, "file", why);
}

/// A file that cannot be used counts against each table of its directory.
pub fn list_unusable(
    unusable: &[(&Object, String)],
    tables: &[Table],
    listing: &Listing,
    ledger: &mut Ledger,
) {
    let mut owners = HashMap::<&str, Vec<Option<u64>>>::new();
    for table in tables {
        owners
            .entry(table.directory)
            .or_default()
            .push(Some(table.id));
    }
    for (object, why) in unusable {
        let sentence = format!("{} {why}.", clipped(below_root(object, listing)));
        let owners = owners.get(directory_of(object, listing));
        for &table_id in owners.map_or(&[None][..], Vec::as_slice) {
            ledger.say(table_id, Remark::Lost, &sentence);
        }
    }
    for entry in listing.passed_over() {
        ledger.say(
            None,
            Remark::Lost,
            format!("The listing passed over {entry}."),
        );
    }
}
