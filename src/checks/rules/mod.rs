//! The checks that hold for every DuckLake, wherever its catalog is stored.

pub mod absent_fields;
pub mod commits;
pub mod duplicates;
pub mod files;
pub mod lifetimes;
mod lost_creations;
pub mod next_ids;
pub mod orphans;
mod overlap;
pub mod references;
mod scheduled_files;
pub mod schema_versions;
pub mod snapshots;
pub mod statistics;
pub mod versions;

use super::engine::Rule;

/// Within a category, findings are listed in this order.
pub fn all() -> Vec<&'static Rule> {
    let files = [
        absent_fields::RULES,
        next_ids::RULES,
        snapshots::RULES,
        lifetimes::RULES,
        versions::RULES,
        references::objects::RULES,
        references::columns::RULES,
        references::column_types::RULES,
        references::lost_columns::RULES,
        references::files::RULES,
        references::inlined::RULES,
        references::layouts::RULES,
        references::mappings::RULES,
        references::settings::RULES,
        schema_versions::RULES,
        duplicates::names::RULES,
        duplicates::files::RULES,
        duplicates::row_ids::RULES,
        commits::creations::RULES,
        commits::drops::RULES,
        commits::alterations::RULES,
        commits::inserts::RULES,
        commits::deletes::RULES,
        commits::merges::RULES,
        commits::flushes::RULES,
        commits::vanished_rows::RULES,
        commits::past::RULES,
        commits::ends::RULES,
        scheduled_files::RULES,
        statistics::totals::RULES,
        statistics::bounds::RULES,
        statistics::flags::RULES,
        statistics::partitions::RULES,
        statistics::partition_values::RULES,
        orphans::RULES,
        files::presence::RULES,
        commits::recovery::RULES,
        files::footers::RULES,
        files::columns::RULES,
        files::flags::RULES,
        files::partitions::RULES,
        files::positions::RULES,
        files::pages::RULES,
        files::unchecked::RULES,
    ];
    files.into_iter().flatten().collect()
}
