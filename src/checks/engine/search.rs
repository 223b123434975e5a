//! Looks the catalog's files up in the listing.

use super::options::Options;
use super::sought::{Sought, SoughtFiles};
use super::strays::NamedFiles;
use super::to_read::FileToRead;
use crate::error::{Error, Result};
use crate::files::{Listing, Lookup, Object, Presence};
use crate::lake::{FileRecord, SnapshotId, paths};
use crate::store::Location;
use crate::store::spill::{Memory, RunWriter};

pub(super) struct FileSearch {
    /// The one snapshot that was asked for.
    only: Option<SnapshotId>,
    pub retained: usize,
    pub missing: Vec<FileRecord>,
    pub resized: Vec<(FileRecord, u64)>,
    pub out_of_reach: usize,
    pub named: NamedFiles,
    pub to_read: RunWriter<FileToRead>,
    /// Files that the listing says nothing of, and where each is if its path can be used.
    elsewhere: Vec<(Sought, Option<Location>)>,
}

impl FileSearch {
    pub fn new(memory: &Memory, retained: usize, only: Option<SnapshotId>) -> Self {
        Self {
            only,
            retained,
            missing: Vec::new(),
            resized: Vec::new(),
            out_of_reach: 0,
            named: NamedFiles::new(memory),
            to_read: RunWriter::new(memory, memory.share(16)),
            elsewhere: Vec::new(),
        }
    }

    pub fn look_up(
        &mut self,
        files: &SoughtFiles,
        listing: &mut Listing,
        options: &Options,
    ) -> Result<()> {
        let call = listing.store().call().clone();
        call.set_stage("looking for the files");
        let matches = listing.match_all(|| files.read().map(|file| file.record.path))?;
        let mut matches = matches.in_order(listing);
        for (number, file) in files.read().enumerate() {
            call.check_now_and_then(number)?;
            let path = &file.record.path;
            let matched = matches.next_for(path);
            if options.planned_files.contains(paths::file_name(path)) {
                self.named.note_unplaced(path);
                continue;
            }
            let lookup = matched
                .as_ref()
                .map_or_else(|| listing.find(path), Lookup::Listed);
            match lookup {
                Lookup::Listed(object) => self.named.note_listed(&file.record, object),
                Lookup::Absent | Lookup::Elsewhere(_) => self.named.note_unplaced(path),
            }
            if !file.is_needed {
                continue;
            }
            self.retained += 1;
            match lookup {
                Lookup::Listed(object) => self.found(file, object),
                Lookup::Absent => self.missing.push(file.record),
                Lookup::Elsewhere(place) => self.elsewhere.push((file, place)),
            }
        }
        self.look_elsewhere(listing, options.is_planning)
    }

    fn found(&mut self, file: Sought, object: &Object) {
        if object.size != file.record.size {
            self.resized.push((file.record, object.size));
        } else if let Some(expected) = file.expected
            && self
                .only
                .is_none_or(|only| file.record.lifetime.contains(only))
        {
            self.to_read
                .push(FileToRead::new(file.record, *expected, object));
        }
    }

    /// Asks storage for each file that is not under the data root.
    fn look_elsewhere(&mut self, listing: &Listing, is_optional: bool) -> Result<()> {
        let (files, places): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.elsewhere).into_iter().unzip();
        let answers = match listing.look_elsewhere(&places) {
            Err(Error::Unreachable(_)) if is_optional => {
                places.iter().map(|_| Presence::Unknown).collect()
            }
            answers => answers?,
        };
        for (file, presence) in files.into_iter().zip(answers) {
            match presence {
                Presence::Present(object) => self.found(file, &object),
                Presence::Absent => self.missing.push(file.record),
                Presence::Unknown => self.out_of_reach += 1,
            }
        }
        Ok(())
    }
}
