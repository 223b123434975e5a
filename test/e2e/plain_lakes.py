"""Plain DuckLake lakes, written by the stock extension, with their metadata in DuckDB, SQLite or PostgreSQL."""

import json
import tarfile
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

import duckdb
import pytest
import support

BACKENDS = ["duckdb", "sqlite", "postgres"]
# Checking the signature of each extension would take longer than most tests.
CONFIG = {**support.CONFIG, "threads": 2}
SAMPLES = support.ROOT.parent / "shared/ducklake"


def extension_file(name):
    return Path(str(files(f"duckdb_extension_{name}") / f"extensions/v{duckdb.__version__}/{name}.duckdb_extension"))


def load_scanner(connection, backend):
    if backend != "duckdb":
        connection.load_extension(str(extension_file(f"{backend}_scanner")))
    return connection


def stock_connection(backend):
    """DuckDB with the stock extensions and without ours."""
    connection = duckdb.connect(config=CONFIG)
    connection.load_extension(str(extension_file("ducklake")))
    return load_scanner(connection, backend)


class Lake:
    """A lake in `directory`, which the first `client` or `run` creates. `catalog` is the string that ATTACH takes."""

    def __init__(self, backend, directory, server=None, schema=None, options=""):
        self.backend, self.directory, self.server, self.schema = backend, Path(directory), server, schema
        self.directory.mkdir(parents=True, exist_ok=True)
        self.data = self.directory / "data"
        self.file = self.directory / f"metadata.{backend}"
        if backend == "postgres":
            self.database = server.new_database()
            self.metadata = f"postgres:{server.conninfo(self.database)}"
            if schema:
                server.psql(self.database, f'CREATE SCHEMA "{schema}"')
        else:
            self.metadata = f"sqlite:{self.file}" if backend == "sqlite" else str(self.file)
        self.catalog = f"ducklake:{self.metadata}"
        in_schema = schema and f"METADATA_SCHEMA {support.literal(schema)}"
        self.options = ", ".join(filter(None, [f"DATA_PATH {support.literal(self.data)}", in_schema, options]))

    @contextmanager
    def client(self, options=""):
        """A stock connection in which the lake is attached as `lake`, and in use."""
        with stock_connection(self.backend) as connection:
            options = ", ".join(filter(None, [self.options, options]))
            if "ENCRYPTED" in options:
                connection.execute("SET force_mbedtls_unsafe = true")
            connection.execute(f"ATTACH {support.literal(self.catalog)} AS lake ({options}); USE lake")
            yield connection

    def run(self, *statements):
        """Runs SQL through stock DuckLake, and returns the rows of the last statement."""
        with self.client() as connection:
            return [connection.execute(statement).fetchall() for statement in statements][-1]

    @contextmanager
    def editor(self):
        """A connection in which the metadata tables themselves are in use."""
        with load_scanner(duckdb.connect(config=CONFIG), self.backend) as connection:
            schema = self.schema or ("public" if self.backend == "postgres" else "main")
            connection.execute(f'ATTACH {support.literal(self.metadata)} AS metadata; USE metadata."{schema}"')
            yield connection

    def edit(self, sql):
        """Runs SQL on the metadata tables, and returns the rows of its last statement."""
        with self.editor() as connection:
            return connection.execute(sql).fetchall()

    def use(self, connection):
        """Makes the lake the default of a connection that has our extension."""
        load_scanner(connection, self.backend)
        support.rows(connection, "CALL rocklake_use(?, metadata_schema := ?)", self.catalog, self.schema)
        return self


def unpack_samples(kind, directory):
    """The `sound` or `broken` sample lakes, each as its directory and its case. Their paths are relative to it."""
    if not SAMPLES.is_dir():
        pytest.skip("the lakes written by DuckLake are not in ../shared/ducklake")
    with tarfile.open(SAMPLES / f"{kind}.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return [(case.parent, json.loads(case.read_text())) for case in sorted(Path(directory).rglob("case.json"))]
