//! Creates the macros of `sql/macros` in an in-memory database, so that nothing is stored in the user's file.

use std::ffi::CStr;

use duckdb::ffi;

use super::terminal;
use super::vectors::c_text;

/// In an order in which each follows those that it calls.
const MACROS: &[&str] = &[
    include_str!("../../sql/macros/snapshots.sql"),
    include_str!("../../sql/macros/read.sql"),
    include_str!("../../sql/macros/growth.sql"),
    include_str!("../../sql/macros/capacity.sql"),
    include_str!("../../sql/macros/check_summary.sql"),
    include_str!("../../sql/macros/table_sizes.sql"),
    include_str!("../../sql/macros/table_health.sql"),
    include_str!("../../sql/macros/health.sql"),
    include_str!("../../sql/macros/metrics.sql"),
    include_str!("../../sql/macros/prometheus.sql"),
    include_str!("../../sql/macros/statsd.sql"),
    include_str!("../../sql/macros/findings.sql"),
    include_str!("../../sql/macros/history.sql"),
    include_str!("../../sql/macros/plan.sql"),
];

/// Every macro takes these. Its file declares them as `$source_parameters` and passes them on as `$source`.
const SOURCE: [&str; 7] = [
    "catalog",
    "data_root",
    "encryption_key",
    "storage_options",
    "timeout_ms",
    "metadata_schema",
    "checkpoint",
];

/// Without `checkpoint`, since only the newest state can be repaired.
const WRITABLE: &[&str] = SOURCE.split_at(SOURCE.len() - 1).0;

/// Every macro that verifies takes these too, as `$checking_parameters`, and passes them on as `$checking`.
const CHECKING: [&str; 6] = [
    "checks",
    "skip_checks",
    "since_snapshot",
    "part",
    "tables",
    "baseline",
];

fn expand(macros: &str, placeholder: &str, names: &[&str]) -> String {
    let declared: Vec<_> = names.iter().map(|name| format!("{name} := NULL")).collect();
    let passed: Vec<_> = names
        .iter()
        .map(|name| format!("{name} := {name}"))
        .collect();
    macros
        .replace(&format!("{placeholder}_parameters"), &declared.join(", "))
        .replace(placeholder, &passed.join(", "))
}

/// A macro, for the help.
pub struct Macro {
    pub name: String,
    /// As they are declared, such as `files := NULL`.
    pub parameters: Vec<String>,
    pub summary: String,
}

fn script() -> String {
    let macros = expand(&MACROS.concat(), "$source", &SOURCE);
    let macros = expand(&macros, "$writable", WRITABLE);
    expand(&macros, "$checking", &CHECKING)
}

/// Those that have a comment. The others only serve them.
pub fn macros() -> Vec<Macro> {
    let script = script();
    let between = |start: &str, end: &str| {
        let (_, rest) = script.split_once(start)?;
        rest.split_once(end).map(|(inside, _)| inside)
    };
    let describe = |comment: &str| {
        let (name, rest) = comment.split_once(" IS '")?;
        let (summary, _) = rest.split_once("';")?;
        let parameters = between(&format!("CREATE MACRO {name}("), ") AS TABLE")?.split(',');
        Some(Macro {
            name: name.trim_matches('"').into(),
            parameters: parameters.map(|own| own.trim().into()).collect(),
            summary: summary.replace("''", "'"),
        })
    };
    let comments = script.split("COMMENT ON MACRO TABLE ").skip(1);
    comments.filter_map(describe).collect()
}

/// A failure costs the macros and not the functions, so it is a warning.
///
/// # Safety
/// `connection` must be open.
pub(super) unsafe fn create(connection: ffi::duckdb_connection) {
    let macros = script();
    // Without IF NOT EXISTS: a database of the user's that has this name must not receive the macros.
    let outcome = [
        "ATTACH ':memory:' AS rocklake_doctor (READ_WRITE)",
        "USE rocklake_doctor",
        &macros,
    ]
    .into_iter()
    // SAFETY: the connection is open.
    .try_for_each(|sql| unsafe { execute(connection, sql) });
    if let Err(cause) = outcome {
        terminal::notice(&format!(
            "its functions are loaded, but not its macros: {cause}"
        ));
    }
}

/// # Safety
/// `connection` must be open.
unsafe fn execute(connection: ffi::duckdb_connection, sql: &str) -> Result<(), String> {
    // SAFETY: the query fills the result even if it fails, and the message is copied before the result goes.
    unsafe {
        let mut result = std::mem::zeroed();
        ffi::duckdb_query(connection, c_text(sql).as_ptr(), &mut result);
        let message = ffi::duckdb_result_error(&mut result);
        let outcome = if message.is_null() {
            Ok(())
        } else {
            Err(CStr::from_ptr(message).to_string_lossy().into())
        };
        ffi::duckdb_destroy_result(&mut result);
        outcome
    }
}
