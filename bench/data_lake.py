"""Generates a plain DuckLake with 2 GB of Parquet, in columns of the usual kinds."""

import os
import shutil
import sys
from pathlib import Path

import duckdb
from measure import CACHE, literal
from plain_lake import CONFIG, load

FILES = 19
ROWS_IN_FILE = 1_500_000
ROWS = """
SELECT n AS id, (hash(n) % 100000)::INTEGER AS customer, (hash(n + 1) % 1000000) / 100 AS amount,
    ((hash(n + 2) % 100000) / 100)::DECIMAL(12, 2) AS tax, TIMESTAMP '2026-01-01' + to_seconds(n) AS placed,
    ['new', 'paid', 'sent', 'returned'][(hash(n) % 4)::INTEGER + 1] AS status, md5(n::VARCHAR) AS token,
    if(n % 5 = 0, NULL, 'a note on order ' || hash(n)) AS note, n % 3 = 0 AS is_gift
FROM range({first}, {first} + {rows}) AS numbers(n)"""


def ready() -> Path:
    directory = CACHE / "data"
    done = directory / "done"
    if done.exists():
        return directory
    print("generating 2 GB of Parquet", file=sys.stderr)
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    with duckdb.connect(config=CONFIG) as db:
        catalog = literal(f"ducklake:{directory / 'metadata'}")
        db.execute(f"SET enable_progress_bar = false; {load('ducklake')}")
        db.execute(f"ATTACH {catalog} AS lake (DATA_PATH {literal(directory / 'data')})")
        db.execute(f"CREATE TABLE lake.orders AS {ROWS.format(first=0, rows=0)}")
        for file in range(FILES):
            db.execute(f"INSERT INTO lake.orders {ROWS.format(first=file * ROWS_IN_FILE, rows=ROWS_IN_FILE)}")
    done.touch()
    return directory


def with_deletes() -> Path:
    """A second catalog over the same files, in which one row in a hundred is deleted."""
    source, directory = ready(), CACHE / "data-deletes"
    done = directory / "done"
    if done.exists():
        return directory
    shutil.rmtree(directory, ignore_errors=True)
    shutil.copytree(source / "data", directory / "data", copy_function=os.link)
    shutil.copy(source / "metadata", directory)
    with duckdb.connect(directory / "metadata") as db:
        db.execute("UPDATE ducklake_metadata SET value = ? WHERE key = 'data_path'", [f"{directory / 'data'}/"])
    with duckdb.connect(config=CONFIG) as db:
        db.execute(f"SET enable_progress_bar = false; {load('ducklake')}")
        db.execute(f"ATTACH {literal(f'ducklake:{directory}/metadata')} AS lake")
        db.execute("DELETE FROM lake.orders WHERE id % 100 = 0")
    done.touch()
    return directory
