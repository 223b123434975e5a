"""What the tests of repairs, restores and reverts of a plain DuckLake have in common."""

import json
import shutil
from contextlib import contextmanager

import plain_lakes
from support import rows

ALL = "FROM rocklake_repair(repairs := ['all'], files := ?, confirm := true)"


def repair_all(db, files="footers"):
    return rows(db, ALL, files)


def applied(steps):
    return [step for step in steps if step["status"] == "applied"]


def errors(db, files="data"):
    found = rows(db, "FROM rocklake_verify(files := ?) WHERE severity = 'error'", files)
    return [f"{finding['check_id']}: {finding['message']}" for finding in found]


def undo(db, steps):
    return rows(db, "FROM rocklake_undo_repair(?, confirm := true)", steps[0]["repair_id"])


def metadata_of(connection):
    """Every row of DuckLake's tables, in a connection that has them in use."""
    names = [name for (name,) in connection.execute("SHOW TABLES").fetchall() if name.startswith("ducklake_")]
    return {
        name: sorted(connection.execute(f'SELECT COLUMNS(*)::VARCHAR FROM "{name}"').fetchall(), key=repr)
        for name in names
    }


def metadata(lake):
    with lake.editor() as connection:
        return metadata_of(connection)


def sample_metadata():
    """Of the sample lake in the working directory."""
    with plain_lakes.stock_connection("sqlite") as connection:
        connection.execute("ATTACH 'metadata.ducklake' AS metadata (READ_ONLY); USE metadata")
        return metadata_of(connection)


@contextmanager
def sample_client(copy=False):
    """Stock DuckLake on the sample lake in the working directory. Attaching an old format migrates it."""
    file = shutil.copy("metadata.ducklake", "copy.ducklake") if copy else "metadata.ducklake"
    with open(file, "rb") as start:
        prefix = "sqlite:" if start.read(6) == b"SQLite" else ""
    with plain_lakes.stock_connection("sqlite") as connection:
        connection.execute(f"ATTACH 'ducklake:{prefix}{file}' AS lake (AUTOMATIC_MIGRATION true)")
        yield connection


def answer(connection, sql):
    return json.loads(json.dumps(connection.execute(sql).fetchall(), default=str))


def use_sample(db, monkeypatch, directory):
    monkeypatch.chdir(directory)
    plain_lakes.load_scanner(db, "sqlite")
    rows(db, "CALL rocklake_use('metadata.ducklake')")
