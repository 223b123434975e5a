//! The groups in which repairs are asked for.

/// The repairs, in the order in which a plan applies them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Group {
    Counters,
    SystemKeys,
    Indexes,
    Snapshots,
    Orphans,
    Imports,
    Placeholders,
    Renames,
    Columns,
    Drops,
    Values,
    Repeats,
    Parents,
    Erased,
    Paths,
    Deletes,
    Partitions,
    Compactions,
    LostCommits,
    LostFiles,
    LostDataFiles,
    Serving,
    Statistics,
    Unlock,
}

impl Group {
    pub const ALL: &[Self] = &[
        Self::Counters,
        Self::SystemKeys,
        Self::Indexes,
        Self::Snapshots,
        Self::Orphans,
        Self::Imports,
        Self::Placeholders,
        Self::Renames,
        Self::Columns,
        Self::Drops,
        Self::Values,
        Self::Repeats,
        Self::Parents,
        Self::Erased,
        Self::Paths,
        Self::Deletes,
        Self::Partitions,
        Self::Compactions,
        Self::LostCommits,
        Self::LostFiles,
        Self::LostDataFiles,
        Self::Serving,
        Self::Statistics,
        Self::Unlock,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Counters => "counters",
            Self::SystemKeys => "system_keys",
            Self::Indexes => "indexes",
            Self::Snapshots => "snapshots",
            Self::Orphans => "orphans",
            Self::Imports => "imports",
            Self::Placeholders => "placeholders",
            Self::Renames => "renames",
            Self::Columns => "columns",
            Self::Drops => "drops",
            Self::Values => "values",
            Self::Repeats => "repeats",
            Self::Parents => "parents",
            Self::Erased => "erased",
            Self::Paths => "paths",
            Self::Deletes => "deletes",
            Self::Partitions => "partitions",
            Self::Compactions => "compactions",
            Self::LostCommits => "lost_commits",
            Self::LostFiles => "lost_files",
            Self::LostDataFiles => "lost_data_files",
            Self::Serving => "serving",
            Self::Statistics => "statistics",
            Self::Unlock => "unlock",
        }
    }

    /// The two that are left out register a delete file, or part of a commit, where `all` has a better way.
    pub fn is_part_of_all(self) -> bool {
        !matches!(self, Self::LostFiles | Self::LostDataFiles)
    }

    /// Those that correct rows in place, and so also what earlier snapshots show.
    pub fn is_of_remedies(self) -> bool {
        matches!(
            self,
            Self::Values
                | Self::Repeats
                | Self::Parents
                | Self::Erased
                | Self::Paths
                | Self::Deletes
                | Self::Partitions
        )
    }

    /// For a check whose findings carry a remedy, which names its own action.
    pub const fn by_remedy(self) -> Option<(Self, &'static str)> {
        Some((self, "correct_rows"))
    }

    /// The repairs that are provably safe, and run without being named.
    pub fn is_default(self) -> bool {
        matches!(
            self,
            Self::Counters | Self::SystemKeys | Self::Indexes | Self::Snapshots | Self::Orphans
        )
    }
}
