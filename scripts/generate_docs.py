"""Writes checks.md from the check registry, and reference.md from the registered functions."""

import sys
from itertools import groupby
from pathlib import Path

import duckdb
from describe_functions import ARGUMENTS, URL, summaries

# Every function that opens a catalog takes these; functions.md explains them once.
COMMON = {"col0", "catalog", "data_root", "encryption_key", "storage_options", "timeout_ms"}

ONLY = {"both": "", "rocklake": " (RockLake)", "ducklake": " (plain DuckLake)"}

CHECKS_INTRODUCTION = """# Checks

`make docs` writes this page from the registry, which `FROM rocklake_checks()` also lists.
[Verifying](verify.md) explains priorities and limits, and [Repairing](repair.md) the repair groups.
A check holds for both kinds of catalog unless it names one.
"""
REFERENCE_INTRODUCTION = """# Parameters and columns

`make docs` writes this page from the extension. Every `rocklake_*` function that opens a catalog also takes
`catalog`, `data_root`, `encryption_key`, `storage_options` and `timeout_ms`; the `slatedb_*` and `slap_*` functions
take the last two. [Functions](functions.md) explains them. `DESCRIBE FROM f()` shows the members of nested columns.
"""


def checks_page(connection: duckdb.DuckDBPyConnection) -> str:
    query = (
        "SELECT category, check_id, priority, description, impact, example, repair, applies_to FROM rocklake_checks()"
    )
    lines = [CHECKS_INTRODUCTION]
    for category, checks in groupby(connection.execute(query).fetchall(), key=lambda check: check[0]):
        lines += [f"## {category}\n", "| Check | Priority | Rule | Example | If it fails | Repair |", "|---" * 6 + "|"]
        for _, check_id, priority, rule, impact, example, repair, applies_to in checks:
            cells = [
                f"`{check_id}`{ONLY[applies_to]}",
                priority,
                rule,
                example,
                impact,
                f"`{repair}`" if repair else "",
            ]
            lines.append(f"| {' | '.join(cells)} |")
        lines.append("")
    return "\n".join(lines)


def parameter_type(name: str, kind: str) -> str:
    """DuckDB knows a list parameter as ANY, since it also takes one value."""
    if kind != "ANY" or not name.endswith("s") or name.endswith("options"):
        return kind
    return "BIGINT[]" if name.endswith("_ids") else "VARCHAR[]"


def short_type(name: str) -> str:
    if name.startswith("STRUCT("):
        return "STRUCT[]" if name.endswith("[]") else "STRUCT"
    return name.replace("TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ")


def reference_page(connection: duckdb.DuckDBPyConnection) -> str:
    query = "SELECT parameters, parameter_types FROM duckdb_functions() WHERE function_name = ?"
    lines = [REFERENCE_INTRODUCTION]
    for name, summary in sorted(summaries().items()):
        ((names, types),) = connection.execute(query, [name]).fetchall()
        typed = zip(names, types, strict=True)
        own = sorted((each, parameter_type(each, kind)) for each, kind in typed if each not in COMMON)
        call = f"{name}({ARGUMENTS.get(name, URL if 'col0' in names else '')})"
        columns = connection.execute(f"DESCRIBE FROM {call}").fetchall()
        lines += [f"## {name}\n", f"{summary} `FROM {call}`\n"]
        for title, members in (("Parameters", own), ("Columns", columns)):
            if members:
                lines.append(f"- {title}: " + ", ".join(f"`{each[0]}` {short_type(each[1])}" for each in members))
        lines.append("")
    return "\n".join(lines)


def main() -> None:
    extension, directory = map(Path, sys.argv[1:])
    connection = duckdb.connect(config={"allow_unsigned_extensions": True, "autoinstall_known_extensions": False})
    connection.load_extension(str(extension.absolute()))
    (directory / "checks.md").write_text(checks_page(connection), encoding="utf-8")
    (directory / "reference.md").write_text(reference_page(connection), encoding="utf-8")


if __name__ == "__main__":
    main()
