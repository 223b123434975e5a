"""The rocklake_doctor extension for DuckDB, which checks, repairs and browses RockLake catalogs."""

import os
from pathlib import Path

import duckdb

from ._connecting import EXTENSION, connect, literal, load
from ._parts import PartFailed, Verified, verify_in_parts

__all__ = ["EXTENSION", "TO_DUCKLAKE", "PartFailed", "Verified", "connect", "load", "to_ducklake", "verify_in_parts"]

TO_DUCKLAKE = Path(__file__).with_name("to_ducklake.sql")


def to_ducklake(connection: duckdb.DuckDBPyConnection, path: str | os.PathLike[str]) -> list[tuple[str, int, str]]:
    """Copies the catalog in use to a new DuckLake metadata file, inlined rows included.

    Returns `(item, count, advice)` for whatever could not be carried.
    """
    target = Path(path).expanduser().absolute()
    if target.exists():
        raise FileExistsError(f"{target} exists. Remove it, or choose another path.")
    reveal_secrets = connection.execute("SELECT getvariable('reveal_secrets')").fetchone()
    connection.execute(f"ATTACH {literal(target)} AS rocklake_copy (TYPE duckdb, READ_WRITE)")
    is_complete = False
    try:
        # A cursor has its own current database and transaction.
        with connection.cursor() as copy:
            copy.execute("USE rocklake_copy; SET VARIABLE reveal_secrets = ?", reveal_secrets)
            copy.execute(TO_DUCKLAKE.read_text(encoding="utf-8"))
            for (statement,) in copy.execute("SELECT statement FROM inlined_rows_sql").fetchall():
                copy.execute(statement)
            gaps = copy.execute("DELETE FROM not_carried WHERE item = 'inlined rows'; FROM not_carried").fetchall()
        is_complete = True
        return gaps
    finally:
        connection.execute("DETACH rocklake_copy")
        if not is_complete:
            target.unlink()
