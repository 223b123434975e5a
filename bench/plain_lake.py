"""Generates a large plain DuckLake on each backend, and streams its tables as the floor for verify.

Run as a program, with a backend and its metadata as ATTACH takes it, this is that floor. It prints rows and seconds.
With `--files-only DIRECTORY TABLES FILES` it generates a lake without statistics.
"""

import ctypes
import importlib
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

import duckdb
from measure import CACHE, ROOT, cached, literal

BACKENDS = ["duckdb", "sqlite", "postgres"]
COLUMNS = 20
FILES_IN_A_COMMIT = 10
COMMITS_TO_A_TABLE = 10
STREAMED = ["ducklake_data_file", "ducklake_file_column_stats"]
CONFIG: dict[str, str | bool | int | float | list[str]] = {"autoinstall_known_extensions": False}

# Snapshot t creates table t. Each later snapshot adds ten files of 1,000 rows to the tables in turn.
FILL = """
CREATE TEMP TABLE commits AS
SELECT range AS n, range + {tables} + 1 AS snapshot_id, range % {tables} + 1 AS table_id, range // {tables} AS round
FROM range({tables} * {commits});
CREATE TEMP TABLE files AS
SELECT n * {files} + range AS file_id, table_id, snapshot_id, (round * {files} + range) * 1000 AS first_row
FROM commits, range({files}) ORDER BY 1;
CREATE TEMP TABLE columns AS
SELECT range AS column_id, ['int64', 'varchar', 'float64', 'timestamp'][range % 4 + 1] AS kind
FROM range(1, {columns} + 1);
CREATE TEMP MACRO bound(kind, n) AS CASE kind
    WHEN 'varchar' THEN format('item-{{:08d}}', n)
    WHEN 'float64' THEN (n / 4)::VARCHAR
    WHEN 'timestamp' THEN (TIMESTAMP '2026-01-01' + to_seconds(n))::VARCHAR
    ELSE n::VARCHAR END;
CREATE TEMP VIEW tables AS SELECT range AS t FROM range(1, {tables} + 1);

INSERT INTO ducklake_snapshot SELECT t, now(), t, t + 1, 0 FROM tables;
INSERT INTO ducklake_snapshot SELECT snapshot_id, now(), {tables}, {tables} + 1, (n + 1) * {files} FROM commits;
INSERT INTO ducklake_snapshot_changes (snapshot_id, changes_made)
SELECT t, 'created_table:"main"."t' || t || '"' FROM tables
UNION ALL SELECT snapshot_id, 'inserted_into_table:' || table_id FROM commits;
INSERT INTO ducklake_table SELECT t, uuid(), t, NULL, 0, 't' || t, 't' || t || '/', true FROM tables;
INSERT INTO ducklake_schema_versions SELECT t, t, t FROM tables;
INSERT INTO ducklake_column
SELECT column_id, t, NULL, t, column_id, 'c' || column_id, kind, NULL, 'NULL', true, NULL, 'literal', 'duckdb'
FROM tables, columns ORDER BY t, column_id;
INSERT INTO ducklake_table_stats
SELECT table_id, count(*) * 1000, count(*) * 1000, count(*) * 90000 FROM files GROUP BY 1;
INSERT INTO ducklake_table_column_stats
SELECT t, column_id, false, if(kind = 'float64', false, NULL),
    bound(kind, 0), bound(kind, {commits} * {files} * 1000 - 1), NULL
FROM tables, columns;
INSERT INTO ducklake_data_file
SELECT file_id, table_id, snapshot_id, NULL, NULL, 'ducklake-' || uuid() || '.parquet', true, 'parquet', 1000, 90000,
    2000, first_row, NULL, NULL, NULL, NULL
FROM files;
"""
FILL_STATISTICS = """
INSERT INTO ducklake_file_column_stats
SELECT file_id, table_id, column_id, 4000, 1000, 0, bound(kind, first_row), bound(kind, first_row + 999),
    if(kind = 'float64', false, NULL), NULL
FROM files, columns ORDER BY file_id, column_id;
"""


def load(extension: str) -> str:
    path = files(f"duckdb_extension_{extension}") / f"extensions/v{duckdb.__version__}/{extension}.duckdb_extension"
    return f"LOAD {literal(path)}"


def load_scanner(backend: str) -> str:
    return "SELECT 1 WHERE false" if backend == "duckdb" else load(f"{backend}_scanner")


def generate(
    backend: str, metadata: str, tables: int, commits: int = COMMITS_TO_A_TABLE, with_statistics: bool = True
) -> None:
    print(f"generating {tables} tables in {backend}", file=sys.stderr)
    with duckdb.connect(config=CONFIG) as db:
        db.execute(f"SET enable_progress_bar = false; {load('ducklake')}; {load_scanner(backend)}")
        db.execute(f"ATTACH {literal(f'ducklake:{metadata}')} AS lake (DATA_PATH {literal(CACHE / 'no-data')})")
        db.execute(f"DETACH lake; ATTACH {literal(metadata)} AS metadata; USE metadata")
        db.execute(FILL.format(tables=tables, commits=commits, files=FILES_IN_A_COMMIT, columns=COLUMNS))
        if with_statistics:
            db.execute(FILL_STATISTICS)


def without_statistics(tables: int, file_count: int) -> Path:
    """The metadata file, generated on first use."""
    commits = file_count // tables // FILES_IN_A_COMMIT
    directory = cached(
        f"ducklake-{tables}-tables-{file_count}-files",
        lambda partial: generate("duckdb", str(partial / "metadata"), tables, commits, with_statistics=False),
    )
    return directory / "metadata"


@contextmanager
def ready(backend: str, tables: int) -> Iterator[str]:
    """The metadata as ATTACH takes it. A file is generated on first use, and a server's database every time."""
    if backend == "postgres":
        sys.path.append(str(ROOT / "test/e2e"))
        with importlib.import_module("postgres_server").running() as server:
            database = server.new_database()
            metadata = f"postgres:{server.conninfo(database)}"
            generate(backend, metadata, tables)
            server.psql(database, "VACUUM ANALYZE")
            yield metadata
        return
    directory = cached(
        f"ducklake-{backend}-{tables}", lambda partial: generate(backend, f"{backend}:{partial / 'metadata'}", tables)
    )
    yield f"{backend}:{directory / 'metadata'}"


class CResult(ctypes.Structure):
    _fields_ = [("opaque", ctypes.c_uint64 * 6)]


def stream(backend: str, metadata: str) -> tuple[int, float]:
    """Opens an instance through the C API and fetches every chunk in one transaction, looking at no value."""
    api = ctypes.CDLL(str(Path(str(importlib.import_module("_duckdb").__file__))))
    api.duckdb_fetch_chunk.restype = ctypes.c_void_p
    config, database, connection = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()

    def run(sql: str) -> int:
        statement, result, rows = ctypes.c_void_p(), CResult(), 0
        if api.duckdb_prepare(connection, sql.encode(), ctypes.byref(statement)) or (
            api.duckdb_execute_prepared_streaming(statement, ctypes.byref(result))
        ):
            sys.exit(f"{sql.split()[0]} failed")
        while chunk := ctypes.c_void_p(api.duckdb_fetch_chunk(result)):
            rows += api.duckdb_data_chunk_get_size(chunk)
            api.duckdb_destroy_data_chunk(ctypes.byref(chunk))
        api.duckdb_destroy_result(ctypes.byref(result))
        api.duckdb_destroy_prepare(ctypes.byref(statement))
        return rows

    started = time.perf_counter()
    api.duckdb_create_config(ctypes.byref(config))
    api.duckdb_set_config(config, b"autoinstall_known_extensions", b"false")
    api.duckdb_set_config(config, b"allow_unsigned_extensions", b"true")
    api.duckdb_open_ext(None, ctypes.byref(database), config, None)
    api.duckdb_connect(database, ctypes.byref(connection))
    run(load_scanner(backend))
    if backend == "sqlite":
        # Each further thread would read another moment.
        run("SET sqlite_disable_multithreaded_scans = true")
    run(f"ATTACH {literal(metadata)} AS metadata (READ_ONLY)")
    run("BEGIN")
    rows = sum(run(f"FROM metadata.{table}") for table in STREAMED)
    api.duckdb_disconnect(ctypes.byref(connection))
    api.duckdb_close(ctypes.byref(database))
    return rows, time.perf_counter() - started


if __name__ == "__main__":
    print(*stream(*sys.argv[1:]))
