"""Catalogs of any shape, of both kinds. Each is generated on first use, and given as the `catalog` of a call."""

from pathlib import Path

import duckdb
from measure import CACHE, Bench, Lake, cached, literal, run
from plain_lake import CONFIG, FILL, load


def usual_rocklake(bench: Bench) -> str:
    return str(bench.ready(Lake("usual", 2000, ("--data",))))


def rocklake(bench: Bench, tables: int, files: int, snapshots: int, *flags: str) -> str:
    size = ["--tables", str(tables), "--files", str(files), "--snapshots", str(snapshots)]
    name = "-".join(["rocklake", *size[1::2], *(flag.strip("-") for flag in flags)])
    return str(
        cached(name, lambda directory: run([bench.build / "lake", "generate", directory, *size, *flags])) / "catalog"
    )


def ducklake(tables: int, commits_to_a_table: int, files_in_a_commit: int, columns: int) -> str:
    shape = {"tables": tables, "commits": commits_to_a_table, "files": files_in_a_commit, "columns": columns}
    name = "-".join(map(str, ["ducklake", *shape.values()]))
    return f"ducklake:{cached(name, lambda directory: fill(directory / 'metadata', shape)) / 'metadata'}"


def fill(metadata: Path, shape: dict[str, int]) -> None:
    with duckdb.connect(config=CONFIG) as db:
        db.execute(f"SET enable_progress_bar = false; {load('ducklake')}")
        db.execute(f"ATTACH {literal(f'ducklake:{metadata}')} AS lake (DATA_PATH {literal(CACHE / 'no-data')})")
        db.execute(f"DETACH lake; ATTACH {literal(metadata)} AS metadata; USE metadata")
        db.execute(FILL.format(**shape))
        db.execute("UPDATE ducklake_snapshot SET snapshot_time = TIMESTAMPTZ '2020-01-01' + to_minutes(snapshot_id)")
