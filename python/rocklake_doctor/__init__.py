"""The rocklake_doctor extension for DuckDB, which checks, repairs and browses RockLake catalogs."""

import os
from pathlib import Path
from typing import Any

import duckdb

__all__ = ["EXTENSION", "TO_DUCKLAKE", "connect", "load", "to_ducklake"]

EXTENSION = Path(__file__).with_name("rocklake_doctor.duckdb_extension")
TO_DUCKLAKE = Path(__file__).with_name("to_ducklake.sql")


def connect(
    database: str | os.PathLike[str] = ":memory:", read_only: bool = False, config: dict[str, Any] | None = None
) -> duckdb.DuckDBPyConnection:
    """Like `duckdb.connect`, with unsigned extensions allowed and this one loaded."""
    config = {"allow_unsigned_extensions": True, **(config or {})}
    return load(duckdb.connect(os.fspath(database), read_only=read_only, config=config))


def load(connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
    """Loads the extension into a connection that allows unsigned extensions, and returns the connection."""
    if connection.execute("SELECT current_setting('allow_unsigned_extensions')").fetchone() != (True,):
        raise duckdb.InvalidInputException(
            "rocklake: refused: the extension is not signed. Use rocklake_doctor.connect(), or open the connection "
            "with duckdb.connect(config={'allow_unsigned_extensions': True})."
        )
    connection.execute(f"LOAD {_literal(EXTENSION)}")
    return connection


def to_ducklake(connection: duckdb.DuckDBPyConnection, path: str | os.PathLike[str]) -> list[tuple[str, int, str]]:
    """Copies the catalog in use to a new DuckLake metadata file, inlined rows included.

    Returns `(item, count, advice)` for whatever could not be carried.
    """
    target = Path(path).expanduser().absolute()
    if target.exists():
        raise FileExistsError(f"{target} exists. Remove it, or choose another path.")
    reveal_secrets = connection.execute("SELECT getvariable('reveal_secrets')").fetchone()
    connection.execute(f"ATTACH {_literal(target)} AS rocklake_copy (TYPE duckdb, READ_WRITE)")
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


def _literal(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"
