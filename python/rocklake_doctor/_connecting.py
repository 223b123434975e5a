"""Connections with the extension loaded."""

import os
from pathlib import Path
from typing import Any

import duckdb

EXTENSION = Path(__file__).with_name("rocklake_doctor.duckdb_extension")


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
    connection.execute(f"LOAD {literal(EXTENSION)}")
    return connection


def literal(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"
