//! The second pass of a run: the listing, and then the footers and pages.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};

use super::check::Input;
use super::conclusion::Unread;
use super::contents::{CarriedTable, Contents};
use super::doubted::{self, DoubtedTable};
use super::listing::{ListedFiles, ListingState};
use super::options::FileDepth;
use super::report::{LostCommit, Report};
use super::search::FileSearch;
use super::sought::SoughtFiles;
use super::stage::run_stage;
use super::strays::Stray;
use super::table::TableRows;
use super::table_pass::TablePass;
use super::to_read::FileToRead;
use super::totals::Totals;
use crate::error::Result;
use crate::files::Listing;
use crate::lake::{TableId, UnreadableKind};
use crate::store::spill::{Record, SortedRun};

const LARGEST_BATCH_BYTES: usize = 64 << 20;

pub(super) struct FilePass<'a> {
    pub tables: &'a TablePass<'a>,
    pub totals: &'a Totals<'a>,
    pub started: DateTime<Utc>,
}

impl<'a> FilePass<'a> {
    /// Returns the paths of the files that no row names, if they were looked for.
    pub fn run(
        &self,
        mut state: ListingState,
        sought: SoughtFiles,
        with_losses: Vec<TableRows<'a>>,
        unread: &mut Unread,
        report: &mut Report,
    ) -> Result<Option<Vec<String>>> {
        let TablePass {
            source,
            model,
            scope,
            stages,
            ..
        } = *self.tables;
        let mut search = FileSearch::new(source.call().memory(), sought.retained, scope.only);
        if let ListingState::Listed(listing) = &mut state {
            search.look_up(&sought, listing, scope.options)?;
            for file in &model.rows.delete_files {
                if self.totals.data_file(file.data_file_id).is_none() {
                    search.named.note_unplaced(&file.path.text);
                }
            }
        }
        let mut files = ListedFiles {
            model,
            state,
            retained: search.retained,
            missing: source.still_needed(search.missing)?,
            resized: search.resized,
            out_of_reach: search.out_of_reach,
            strays: Vec::new(),
            why_no_strays: None,
            lost_commits: std::mem::take(&mut report.lost_commits),
            doubted: BTreeMap::new(),
        };
        let mut orphans = None;
        if let Some(reason) = self.why_strays_prove_nothing(&files) {
            unread.insert(Input::Strays, reason.into());
            files.why_no_strays = Some(reason);
        } else if let ListingState::Listed(listing) = &mut files.state {
            let catalog = source.own_location();
            files.strays = search.named.strays(listing, catalog, model, self.started)?;
            files.doubted =
                self.examine(listing, &mut files.strays, &files.lost_commits, with_losses)?;
            orphans = Some(
                files
                    .settled_strays()
                    .map(|stray| stray.path.clone())
                    .collect(),
            );
        }
        run_stage(&stages.listing, &files, report);
        if let Some(listing) = files.state.listing() {
            self.check_contents(listing, &search.to_read.finish(), &sought, report)?;
        }
        Ok(orphans)
    }

    /// Holds the rows of as many files at a time as the memory limit allows.
    fn check_contents(
        &self,
        listing: &Listing,
        files: &SortedRun<FileToRead>,
        sought: &SoughtFiles,
        report: &mut Report,
    ) -> Result<()> {
        let TablePass {
            source,
            model,
            scope,
            stages,
            ..
        } = *self.tables;
        let room = source.call().memory().share(16).min(LARGEST_BATCH_BYTES);
        source.call().expect_steps(files.count());
        let mut files = files.read().peekable();
        let mut table = CarriedTable::default();
        while files.peek().is_some() {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            while let Some(file) = files.next_if(|_| bytes <= room) {
                bytes += size_of::<FileToRead>() + file.heap_bytes();
                batch.push(file);
            }
            let mut contents = Contents {
                source,
                store: listing.store(),
                model: &model.view(),
                stages,
                depth: scope.options.files.unwrap_or(FileDepth::List),
                inlined_row_ids: &sought.inlined_row_ids,
                report,
            };
            contents.check(&batch, &mut table)?;
        }
        Ok(())
    }

    fn examine(
        &self,
        listing: &mut Listing,
        strays: &mut [Stray],
        lost_commits: &[LostCommit],
        mut tables: Vec<TableRows<'a>>,
    ) -> Result<BTreeMap<TableId, DoubtedTable<'a>>> {
        let options = self.tables.scope.options;
        // Only the listing shows that a commit was stored in part, so its table is read once more.
        let mut known: BTreeSet<_> = tables.iter().map(|table| table.id).collect();
        let beside = strays.iter().filter(|stray| stray.is_beside_commit);
        for id in beside.filter_map(|stray| Some(stray.next_commit?.table_id)) {
            if options.selects_table(id) && known.insert(id) {
                tables.extend(self.tables.read_again(id)?);
            }
        }
        listing.hold(tables.iter().flat_map(|table| {
            let deletes = table.delete_files().map(|file| &file.path);
            let stored = table.files.iter().map(|file| &file.path).chain(deletes);
            stored.map(|path| path.resolve(&table.directory))
        }))?;
        doubted::examine(
            self.tables.model,
            strays,
            lost_commits,
            tables,
            listing,
            options.is_planning,
        )
    }

    fn why_strays_prove_nothing(&self, files: &ListedFiles) -> Option<&'static str> {
        let has_unreadable_deletes = files
            .model
            .rows
            .unreadable
            .has_any(UnreadableKind::DeleteFile);
        if files.none_is_in_place() {
            Some("no file is where the catalog says")
        } else if self.totals.has_unreadable_files
            || has_unreadable_deletes
            || self.tables.source.may_hide_files()
        {
            Some("some file rows cannot be read")
        } else {
            None
        }
    }
}
