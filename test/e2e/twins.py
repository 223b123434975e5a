"""A lake behind the real RockLake server, and its twin in stock DuckLake, which has the right answers."""

import re

import judge
import pytest
import rocklake_server
import support
from judge import FAILED
from support import row, rows

STOCK = "DATA_PATH 'reference/', DATA_INLINING_ROW_LIMIT 0"


def create(*tables):
    return "; ".join(f"CREATE TABLE {table} (id INT, v INT)" for table in tables)


def insert(first, end, table="t"):
    return f"INSERT INTO {table} SELECT n, n * 3 FROM range({first}, {end}) AS numbers(n)"


def together(*statements):
    return f"BEGIN; {'; '.join(statements)}; COMMIT"


class Twin:
    """One lake behind the server, and one in stock DuckLake."""

    def __init__(self, db, directory, client, reference):
        self.db, self.directory, self.client, self.reference = db, directory, client, reference
        self.inlined_rows = 0

    def served(self, *statements):
        with rocklake_server.serve(self.directory) as server:
            return self.client.ask(judge.attach_server(server, self.inlined_rows), statements)

    def right(self, *statements):
        return self.reference.ask(judge.attach_plain("reference.ducklake", STOCK), statements)

    def run(self, *statements):
        """A lost delete leaves a row that makes scans fail, so that row is ended before the next statement."""
        batch = []
        for statement in statements:
            if batch and re.search("DELETE|UPDATE", batch[-1]):
                assert FAILED not in self.served(*batch)
                support.use(self.db, self.directory)
                rows(self.db, "FROM rocklake_repair(repairs := ['placeholders'], confirm := true)")
                batch = []
            batch.append(statement)
        assert FAILED not in self.served(*batch) + self.right(*statements)
        support.use(self.db, self.directory, serving=True)

    def is_right(self, *tables):
        setup = judge.attach_plain("reference.ducklake", STOCK)
        queries = [query for table in tables for query in judge.probes(self.reference, setup, table)]
        return self.served(*queries) == self.right(*queries)

    def status(self):
        return row(self.db, "FROM rocklake_diagnose(files := 'data')")["overall_status"]

    def files(self, table):
        return sorted((self.directory / "data" / table).iterdir())


@pytest.fixture
def twin(db, tmp_path):
    rocklake_server.binary()
    for name in ("catalog", "data"):
        (tmp_path / name).mkdir()
    with judge.Client(tmp_path, rocklake_server.CLIENT) as client, judge.Client(tmp_path) as reference:
        yield Twin(db, tmp_path, client, reference)
