//! `rocklake_help`: what to call for what, and what a function, check or repair does. It opens nothing.

use super::page::wrap;
use crate::checks::Group;
use crate::duck::Type::Text;
use crate::duck::{Columns, Function, Kind, Macro, Parameter, Request, Rows, cells, macros};
use crate::error::{Error, Result};
use crate::text::{clipped, nearest};
use crate::verify::{AppliesTo, Registered, registry};

/// With the widest item and the shell's borders, this makes 80.
const TEXT_WIDTH: usize = 58;
const MACRO_PREFIX: &str = "rocklake_doctor.";

pub static FUNCTION: Function = Function {
    name: "rocklake_help",
    summary: "Lists what to call for what, or with topic := explains a function, a check or a repair group.",
    positional: None,
    named: &[&[Parameter::new("topic", Kind::Text)]],
    columns: Columns::Fixed(&[("item", Text), ("text", Text)]),
    run,
};

/// In the order in which an incident needs them.
const TASKS: &[(&str, &str)] = &[
    (
        "choose a lake",
        "CALL rocklake_use('<catalog>', data_root := '<data>');",
    ),
    ("what is wrong?", "FROM rocklake_report();"),
    ("each finding", "FROM rocklake_doctor.findings();"),
    ("table history", "FROM rocklake_doctor.history('<table>');"),
    ("read a table", "FROM rocklake_doctor.read('<table>');"),
    ("see a repair", "FROM rocklake_doctor.plan();"),
    (
        "apply it",
        "CALL rocklake_repair(repairs := 'all', confirm := true);",
    ),
    (
        "go back",
        "CALL rocklake_restore('<table>', at_snapshot := 9);",
    ),
    ("undo a commit", "CALL rocklake_revert(9);"),
    (
        "copy, convert",
        "CALL rocklake_copy('ducklake:copy.ducklake');",
    ),
    ("undo a repair", "CALL rocklake_undo_repair('<repair_id>');"),
    (
        "salvage",
        "FROM rocklake_copy('<new catalog>', salvage := true);",
    ),
    ("stray files", "FROM rocklake_sweep_orphans();"),
    (
        "accept faults",
        "COPY (FROM rocklake_baseline()) TO 'baseline.json';",
    ),
    ("gate a CI job", "FROM rocklake_diagnose(fail_on := 'P0');"),
    ("explain", "FROM rocklake_help(topic := '<name>');"),
];

type Items = Vec<(&'static str, String)>;

fn run(request: &Request, rows: &mut Rows) -> Result<()> {
    let items = match request.arguments.text("topic").map(str::trim) {
        None | Some("") => overview(),
        Some(topic) => explanation(topic)?,
    };
    for (item, text) in items {
        for (position, line) in wrap(&text, TEXT_WIDTH).into_iter().enumerate() {
            rows.push(cells![if position == 0 { item } else { "" }, line])?;
        }
    }
    Ok(())
}

/// A scalar only serves a macro.
fn table_functions() -> impl Iterator<Item = &'static Function> {
    super::all().filter(|function| !matches!(function.columns, Columns::OneText))
}

fn overview() -> Items {
    let mut items: Items = TASKS
        .iter()
        .map(|&(task, call)| (task, call.into()))
        .collect();
    items.push((
        "topics",
        "Any function, check id or repair group; also 'checks' and 'repairs'.".into(),
    ));
    items.push((
        "safety",
        "Nothing writes unless you add confirm := true.".into(),
    ));
    let is_unlisted = |name: &str| {
        let call = format!("{name}(");
        !TASKS.iter().any(|(_, task)| task.contains(&call))
    };
    let functions = table_functions().map(|function| function.name);
    let functions: Vec<_> = functions.filter(|name| is_unlisted(name)).collect();
    items.push(("more functions", functions.join(", ")));
    let mut macros: Vec<_> = macros().into_iter().map(|own| own.name).collect();
    macros.retain(|name| is_unlisted(&format!(".{name}")));
    items.push((
        "more macros",
        format!("After \"{MACRO_PREFIX}\": {}", macros.join(", ")),
    ));
    items
}

/// One word can be several topics, as `snapshots` is a macro, a category and a repair group.
fn explanation(typed: &str) -> Result<Items> {
    let topic = typed.trim_end_matches(['(', ')', ';']).to_lowercase();
    let checks = registry();
    let macros = macros();
    let mut items = Items::new();
    match topic.as_str() {
        "checks" => items.extend(categories(&checks)),
        "repairs" | "all" => items.extend(repair_groups()),
        _ => {}
    }
    for group in Group::ALL.iter().filter(|group| group.name() == topic) {
        items.extend(about_group(*group, &checks));
    }
    for registered in checks.iter().filter(|own| own.check.id == topic) {
        items.extend(about_check(registered));
    }
    let of_category = checks
        .iter()
        .filter(|own| own.check.category.name() == topic);
    let ids: Vec<_> = of_category.map(|own| own.check.id).collect();
    if !ids.is_empty() {
        items.push(("check category", format!("{topic}: {}", ids.join(", "))));
    }
    let macro_name = topic.strip_prefix(MACRO_PREFIX).unwrap_or(&topic);
    for own in macros.iter().filter(|own| own.name == macro_name) {
        items.extend(about_macro(own));
    }
    let long_name = format!("rocklake_{topic}");
    for function in table_functions().filter(|own| own.name == topic || own.name == long_name) {
        items.extend(about_function(function));
    }
    if items.is_empty() {
        return Err(unknown(&topic, &checks, &macros));
    }
    Ok(items)
}

fn unknown(topic: &str, checks: &[Registered], macros: &[Macro]) -> Error {
    let mut topics = Vec::<&str>::new();
    topics.extend(table_functions().map(|function| function.name));
    topics.extend(macros.iter().map(|own| own.name.as_str()));
    topics.extend(checks.iter().map(|own| own.check.id));
    topics.extend(Group::ALL.iter().map(|group| group.name()));
    let near = nearest(topic, topics);
    let way_out = if near.is_empty() {
        "FROM rocklake_help() lists the topics.".into()
    } else {
        format!("Did you mean {}?", near.join(" or "))
    };
    Error::BadArgument(format!(
        "{:?} is no function, check or repair group. {way_out}",
        clipped(topic)
    ))
}

fn categories(checks: &[Registered]) -> Items {
    let by_category = checks.chunk_by(|a, b| a.check.category == b.check.category);
    let counted =
        by_category.map(|own| format!("{} ({})", own[0].check.category.name(), own.len()));
    vec![
        ("categories", counted.collect::<Vec<_>>().join(", ")),
        (
            "P0",
            "The lake does not load, returns wrong rows, or its next commit destroys data.".into(),
        ),
        (
            "P1",
            "The lake is degraded, or only past snapshots have a P0 fault.".into(),
        ),
        ("P2", "It is worth knowing, and nothing is urgent.".into()),
        ("every check", "FROM rocklake_checks();".into()),
    ]
}

fn repair_groups() -> Items {
    let names = |is_wanted: fn(Group) -> bool| {
        let groups = Group::ALL.iter().filter(|group| is_wanted(**group));
        groups
            .map(|group| group.name())
            .collect::<Vec<_>>()
            .join(", ")
    };
    vec![
        ("by default", names(Group::is_default)),
        (
            "'all' adds",
            names(|group| group.is_part_of_all() && !group.is_default()),
        ),
        ("only by name", names(|group| !group.is_part_of_all())),
    ]
}

fn about_group(group: Group, checks: &[Registered]) -> Items {
    let name = group.name();
    let when = if group.is_default() {
        "It is safe, and runs when no repair is named."
    } else if group.is_part_of_all() {
        "It runs when it is named, and as part of 'all'."
    } else {
        "It runs only when it is named."
    };
    let mut items = vec![("repair group", format!("{name}. {when}"))];
    for Registered { check, .. } in checks {
        if let Some((_, action)) = check.repair.filter(|(own, _)| *own == group) {
            items.push(("mends", format!("{}, by {action}", check.id)));
        }
    }
    items.push((
        "see its plan",
        format!("FROM rocklake_repair(repairs := '{name}');"),
    ));
    items
}

fn about_check(registered: &Registered) -> Items {
    let check = registered.check;
    let catalogs = match registered.applies_to {
        AppliesTo::Both => "RockLake and plain DuckLake",
        AppliesTo::RockLake => "RockLake",
        AppliesTo::DuckLake => "plain DuckLake",
    };
    let priority = check.priority.name();
    let mut items = vec![
        ("check", check.id.into()),
        ("applies to", format!("{catalogs}; at worst {priority}")),
        ("rule", check.rule.into()),
        ("example", check.example.into()),
        ("if it fails", check.impact.into()),
    ];
    let Some((group, _)) = check.repair else {
        items.push(("what to do", check.advice.into()));
        return items;
    };
    items.push((
        "repair",
        format!("FROM rocklake_repair(repairs := '{}');", group.name()),
    ));
    items.push(("if none applies", check.advice.into()));
    items
}

fn about_function(function: &Function) -> Items {
    let first = function
        .positional
        .map_or(String::new(), |own| format!("'<{}>'", own.name));
    let mut items = vec![
        ("function", format!("FROM {}({first});", function.name)),
        ("purpose", function.summary.into()),
    ];
    let parameters: Vec<_> = function.named_parameters().map(|own| own.name).collect();
    items.push(("parameters", parameters.join(", ")));
    if let Columns::Fixed(columns) = function.columns {
        let names: Vec<_> = columns.iter().map(|(name, _)| *name).collect();
        items.push(("columns", names.join(", ")));
    }
    let writes = if function.can_write() {
        "Only with confirm := true. Without it, it shows its plan."
    } else {
        "Never."
    };
    items.push(("writes", writes.into()));
    items
}

fn about_macro(own: &Macro) -> Items {
    let mut required = Vec::new();
    let mut named = Vec::new();
    for parameter in &own.parameters {
        match parameter.split_once(" := ") {
            Some((name, _)) => named.push(name),
            None => required.push(format!("'<{parameter}>'")),
        }
    }
    vec![
        (
            "macro",
            format!("FROM {MACRO_PREFIX}{}({});", own.name, required.join(", ")),
        ),
        ("purpose", own.summary.clone()),
        ("parameters", named.join(", ")),
    ]
}
