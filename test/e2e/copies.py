"""Makes copies, and asks stock DuckLake what a lake holds."""

import ducklake_clients
import judge
import odd_names
import plain_lakes
import support
from support import literal

TABLES = "SELECT schema_name, table_name FROM duckdb_tables() WHERE database_name = 'lake' ORDER BY ALL"
VIEWS = "SELECT schema_name, view_name, sql FROM duckdb_views() WHERE database_name = 'lake' ORDER BY ALL"
MAINTENANCE = [
    "CALL ducklake_flush_inlined_data('lake')",
    "CALL ducklake_merge_adjacent_files('lake')",
    "CALL ducklake_rewrite_data_files('lake', delete_threshold => 0.01)",
    "CALL ducklake_expire_snapshots('lake', older_than => now())",
    "CALL ducklake_cleanup_old_files('lake', cleanup_all => true)",
]


def call(db, function, target, confirm=True, **arguments):
    """The result by table name. The row of the whole lake is under None."""
    named = "".join(f", {name} := ?" for name in arguments)
    result = support.rows(db, f"FROM {function}(?, confirm := ?{named})", target, confirm, *arguments.values())
    return {row["table_name"] or row["table_id"]: row for row in result}


def copy(db, target, **arguments):
    return call(db, "rocklake_copy", target, **arguments)


def remarks(result, *kinds):
    return [remark for row in result.values() for kind in kinds for remark in row[kind]]


def client(directory, version="1.5.5"):
    return judge.Client(directory, ducklake_clients.SITES[version])


def attach(client, metadata, options="READ_ONLY"):
    """As judge.attach_plain, for the client's own release and for any backend."""
    release = "1.5.3" if client.site else "1.5.5"
    packages = client.site or plain_lakes.extension_file("ducklake").parents[3]
    scanners = [f"{kind}_scanner" for kind in ("sqlite", "postgres") if str(metadata).startswith(kind)]
    loads = [
        f"LOAD {literal(f'{packages}/duckdb_extension_{name}/extensions/v{release}/{name}.duckdb_extension')}; "
        for name in ["ducklake", *scanners]
    ]
    return f"{''.join(loads)}ATTACH {literal(f'ducklake:{metadata}')} AS lake ({options}); USE lake"


def table_names(client, setup):
    (tables,) = client.ask(setup, [TABLES])
    assert tables != judge.FAILED, "the lake does not load"
    return [odd_names.identifier(*table) for table in tables]


def scan(table, clause=""):
    return f"SELECT count(*), sum(hash(whole_row::VARCHAR))::VARCHAR FROM (FROM {table} {clause}) AS whole_row"


def contents(client, setup, with_history=True):
    """The views, and each table's rows now and at every snapshot."""
    tables = table_names(client, setup)
    queries = [VIEWS, *map(scan, tables)]
    if with_history:
        (snapshots,) = client.ask(setup, ["SELECT snapshot_id FROM lake.snapshots()"])
        queries += [scan(table, f"AT (VERSION => {snapshot})") for table in tables for (snapshot,) in snapshots]
    return dict(zip(queries, client.ask(setup, queries), strict=True))


def write_and_maintain(client, setup):
    """Doubles each table, adds one, and runs all maintenance. Returns which statements failed, and the rows then."""
    tables = table_names(client, setup)
    statements = ["CREATE TABLE main.after_the_copy AS FROM range(100)"]
    for table in tables:
        statements += [f"INSERT INTO {table} FROM {table}", f"INSERT INTO {table} FROM {table} ORDER BY ALL LIMIT 1"]
    statements += ["DELETE FROM main.after_the_copy WHERE range < 40", *MAINTENANCE]
    answers = client.ask(setup, statements)
    failed = [statement for statement, answer in zip(statements, answers, strict=True) if answer == judge.FAILED]
    return failed, contents(client, setup, with_history=False)
