"""DuckDB with the stock ducklake extension and without ours."""

from importlib.resources import files

import duckdb
import support

EXTENSION = files("duckdb_extension_ducklake") / f"extensions/v{duckdb.__version__}/ducklake.duckdb_extension"


def attach(metadata, options="READ_ONLY"):
    connection = duckdb.connect(config={"autoinstall_known_extensions": "false"})
    connection.execute(f"LOAD {support.literal(EXTENSION)}")
    connection.execute(f"ATTACH {support.literal(f'ducklake:{metadata}')} AS lake ({options})")
    return connection
