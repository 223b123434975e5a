//! What a check is. Each is declared once, beside its function.

use serde::{Deserialize, Serialize};

use super::fix::Group;

pub struct Check {
    /// Stable: queries and alerts match on it.
    pub id: &'static str,
    pub category: Category,
    /// The gravest priority that its findings have.
    pub priority: Priority,
    pub rule: &'static str,
    pub impact: &'static str,
    /// A small case of the fault, for the manual.
    pub example: &'static str,
    /// What to do when no repair applies.
    pub advice: &'static str,
    /// The repair group and its action.
    pub repair: Option<(Group, &'static str)>,
    /// What it needs besides the definitions. It cannot pass unless all of this was read.
    pub reads: &'static [Input],
    /// Nearly every lake has this, so all its findings fold into one row and new damage stands out.
    pub is_common: bool,
    /// Its findings hold even when other rows could not be read.
    pub stands_alone: bool,
    /// Which tables a P0 of it hurts.
    pub reach: Reach,
}

impl Check {
    /// The defaults of a category's checks, for struct update syntax.
    pub const fn in_category(category: Category) -> Self {
        Self {
            id: "",
            category,
            priority: Priority::P0,
            rule: "",
            impact: "",
            example: "",
            advice: RESTORE,
            repair: None,
            reads: &[],
            is_common: false,
            stands_alone: false,
            reach: match category {
                Category::Storage => Reach::Lake,
                Category::ValueDecoding => Reach::ByRow,
                _ => Reach::Table,
            },
        }
    }

    pub fn is(&self, other: &Check) -> bool {
        std::ptr::eq(self, other)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// The table that the finding names, if any.
    Table,
    /// Every table: the lake does not load, or not as it was committed.
    Lake,
    /// Every table, if the row is one that a client reads to load the lake.
    ByRow,
}

pub const RESTORE: &str =
    "Restore the catalog from a backup, or correct the row that the finding names.";

/// What is too large to hold, and so is read only for the checks that ask for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Input {
    DataFiles,
    FileStatistics,
    VariantStatistics,
    PartitionValues,
    /// A source's own copy of the data file rows.
    FileIndex,
    InlinedRows,
    InlinedDeletes,
    /// The listing of the data root.
    Listing,
    /// The listed files that no row names.
    Strays,
    Footers,
    Pages,
}

impl Input {
    /// Those that come from the catalog.
    pub const ROWS: &[Self] = &[
        Self::DataFiles,
        Self::FileStatistics,
        Self::VariantStatistics,
        Self::PartitionValues,
        Self::FileIndex,
        Self::InlinedRows,
        Self::InlinedDeletes,
    ];
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Priority {
    /// The lake does not load, returns wrong rows, or its next commit destroys data.
    P0,
    /// Degraded; also a P0 fault that only past snapshots have.
    P1,
    /// Advisory.
    P2,
}

impl Priority {
    pub fn name(self) -> &'static str {
        match self {
            Self::P0 => "P0",
            Self::P1 => "P1",
            Self::P2 => "P2",
        }
    }

    pub fn is_error(self) -> bool {
        self != Self::P2
    }

    pub fn severity(self) -> &'static str {
        if self.is_error() { "error" } else { "warning" }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Category {
    Storage,
    SystemKeys,
    ValueDecoding,
    CounterConsistency,
    Snapshots,
    MvccInvariants,
    ReferentialIntegrity,
    Duplicates,
    SecondaryIndex,
    Commits,
    Retention,
    Statistics,
    Orphans,
    Files,
    /// The stored rows may be sound, and yet the server or its client answers wrongly or fails.
    Serving,
}

impl Category {
    pub const ALL: &[Self] = &[
        Self::Storage,
        Self::SystemKeys,
        Self::ValueDecoding,
        Self::CounterConsistency,
        Self::Snapshots,
        Self::MvccInvariants,
        Self::ReferentialIntegrity,
        Self::Duplicates,
        Self::SecondaryIndex,
        Self::Commits,
        Self::Retention,
        Self::Statistics,
        Self::Orphans,
        Self::Files,
        Self::Serving,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Storage => "storage",
            Self::SystemKeys => "system_keys",
            Self::ValueDecoding => "value_decoding",
            Self::CounterConsistency => "counter_consistency",
            Self::Snapshots => "snapshots",
            Self::MvccInvariants => "mvcc_invariants",
            Self::ReferentialIntegrity => "referential_integrity",
            Self::Duplicates => "duplicates",
            Self::SecondaryIndex => "secondary_index",
            Self::Commits => "commits",
            Self::Retention => "retention",
            Self::Statistics => "statistics",
            Self::Orphans => "orphans",
            Self::Files => "files",
            Self::Serving => "serving",
        }
    }

    /// Whether its checks judge what rows mean, and not how they are stored.
    pub fn is_about_tables(self) -> bool {
        !matches!(self, Self::Storage | Self::SystemKeys | Self::ValueDecoding)
    }
}
