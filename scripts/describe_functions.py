"""Prints docs/function_descriptions.csv, which DuckDB's community site shows beside the function names."""

import csv
import re
import sys
from pathlib import Path

import duckdb

ROOT = Path(__file__).resolve().parents[1]
FUNCTIONS = "SELECT DISTINCT function_name, database_name, comment, parameters FROM duckdb_functions()"
# DuckDB's C API cannot attach a description to a function, so the summaries are read from their declarations.
DECLARATION = re.compile(r'name: "(\w+)",\s*summary:\s*"((?:[^"\\]|\\.)*)"', re.DOTALL)
SERVES_A_MACRO = {"rocklake_read_sql"}
URL = "'s3://bucket/database/'"
ARGUMENTS = {
    "history": "'sales.orders'",
    "read": "'sales.orders'",
    "rocklake_use": "'s3://bucket/catalog/'",
    "rocklake_scan": "'t/5/'",
    "rocklake_get": "'sys/epoch'",
    "rocklake_table": "'ducklake_data_file'",
    "rocklake_undo_repair": "'<repair_id>'",
    "rocklake_restore": "'sales.orders'",
    "rocklake_revert": "17",
    "slatedb_get": f"{URL}, key := 'k'",
    "slap_messages": f"{URL}, path := '/chat'",
    "slap_lineage": f"{URL}, path := '/chat'",
    "slap_object": f"{URL}, object := '<object key>'",
    "slap_log": f"{URL}, base := '/notes'",
    "slap_yjs_updates": f"{URL}, base := '/notes'",
    "slap_yjs_content": f"{URL}, base := '/notes', roots := ['text:body']",
}


def summaries() -> dict[str, str]:
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "src/functions").rglob("*.rs"))
    declared = DECLARATION.findall(source)
    return {name: re.sub(r"\\\n\s*|\\", "", summary) for name, summary in declared if name not in SERVES_A_MACRO}


def main() -> None:
    connection = duckdb.connect(config={"allow_unsigned_extensions": True, "autoinstall_known_extensions": False})
    built_in = {row[0] for row in connection.execute(FUNCTIONS).fetchall()}
    connection.load_extension(str(Path(sys.argv[1]).absolute()))
    declared = summaries()
    output = csv.writer(sys.stdout, lineterminator="\n")
    output.writerow(["function", "description", "comment", "example"])
    for name, database, comment, parameters in connection.execute(f"{FUNCTIONS} ORDER BY 2 DESC, 1").fetchall():
        if database == "rocklake_doctor":
            output.writerow(
                [name, comment, "A table macro.", f"FROM rocklake_doctor.{name}({ARGUMENTS.get(name, '')});"]
            )
        elif name not in built_in | SERVES_A_MACRO:
            argument = ARGUMENTS.get(name, URL if "col0" in parameters else "")
            output.writerow([name, declared[name], "", f"FROM {name}({argument});"])


if __name__ == "__main__":
    main()
