"""Random workloads through the real server, with stock DuckLake as the reference."""

import random
from dataclasses import dataclass, field

import conformance_repair
import judge
import rocklake_server
import support
from judge import FAILED
from plain_histories import VALUES

TYPES = ["INTEGER", "BIGINT", "DOUBLE", "VARCHAR", "DATE", "BOOLEAN", "DECIMAL(9,2)", "TIMESTAMP"] * 3 + list(VALUES)
TABLES = "SELECT table_name FROM duckdb_tables() WHERE database_name = 'lake' ORDER BY ALL"
# RockLake stores nothing at all of an inlined delete from a file, so no repair can tell which rows it meant.
UNRECORDED_DELETES = """SELECT DISTINCT table_name FROM rocklake_table('ducklake_snapshot_changes') AS changes
    JOIN rocklake_table('ducklake_data_file') AS file ON file.begin_snapshot < changes.snapshot_id
    JOIN rocklake_table('ducklake_table') USING (table_id)
    WHERE list_contains(changes_made.split(','), 'inlined_delete:' || table_id)
        AND NOT list_contains(changes_made.split(','), 'inlined_insert:' || table_id)"""
GRAVE = "FROM rocklake_verify() WHERE priority = 'P0'"


@dataclass
class Verdicts:
    log: list = field(default_factory=list)
    is_judged: bool = False
    wrong_tables: int = 0
    right_lakes: int = 0
    # The first wrong query of each table that has no P0.
    missed: list = field(default_factory=list)
    # The P0 findings of a lake in which every probe was right.
    unproven: list = field(default_factory=list)
    # Whether a table that is still wrong had an inlined delete from a file, and how often such a table had no P0.
    has_unrecorded_delete: bool = False
    without_trace: int = 0
    repair: conformance_repair.Repair | None = None


def statement(chance, columns_of, number):
    """`columns_of` has the reference's tables. `number` is new for each statement."""
    table = chance.choice(sorted(columns_of)) if columns_of else None
    if table is None or chance.random() < 0.15:
        columns = ", ".join(f"c{number}_{n} {chance.choice(TYPES)}" for n in range(chance.randint(1, 3)))
        return f"CREATE TABLE t{number} (id BIGINT, {columns})"
    columns = columns_of[table]
    column, kind = chance.choice(columns[1:] or columns)
    if chance.random() < 0.65:
        values = [
            f"if(n % 4 = 0, NULL, {VALUES[kind]})" if chance.random() < 0.3 else VALUES[kind] for _, kind in columns
        ]
        first = number * 100
        source = f"range({first}, {first + chance.choice([1, 3, 8, 30, 60])}) AS numbers(n)"
        return f"INSERT INTO {table} SELECT {', '.join(['n', *values[1:]])} FROM {source}"
    return chance.choice(
        [
            f"DELETE FROM {table} WHERE id % 3 = 0",
            f"DELETE FROM {table} WHERE id % 29 = 1",
            f"UPDATE {table} SET {column} = NULL WHERE id % 2 = 0",
            f"TRUNCATE {table}",
            f"ALTER TABLE {table} ADD COLUMN c{number} INTEGER DEFAULT {chance.choice(['NULL', '500'])}",
            f"ALTER TABLE {table} DROP COLUMN {column}",
            f"ALTER TABLE {table} RENAME COLUMN {column} TO c{number}",
            f"ALTER TABLE {table} RENAME TO t{number}",
            f"ALTER TABLE {table} SET PARTITIONED BY ({column})",
            f"COMMENT ON COLUMN {table}.{column} IS 'note'",
            f"DROP TABLE {table}",
            f"CREATE SCHEMA s{number}",
            f"CREATE VIEW v{number} AS SELECT 1 AS one",
            "CALL ducklake_merge_adjacent_files('lake')",
            "CALL ducklake_flush_inlined_data('lake')",
        ]
    )


def run(seed, directory):
    """Judges the lake after the workload, after the statistics repair and after `all`."""
    chance, verdicts = random.Random(seed), Verdicts()
    inlined_rows = chance.choice([0, 10])
    for name in ("catalog", "data"):
        (directory / name).mkdir(parents=True)
    stock = judge.attach_plain("reference.ducklake", "DATA_PATH 'reference/', DATA_INLINING_ROW_LIMIT 0")
    with judge.Client(directory) as reference, judge.Client(directory, rocklake_server.CLIENT) as client:
        with rocklake_server.serve(directory) as server:
            served = judge.attach_server(server, inlined_rows)
            for number in range(chance.randint(2, 9)):
                sql = statement(chance, columns_by_table(reference, stock), number)
                if client.ask(served, [sql], keeps_connection=True) != [FAILED]:
                    if reference.ask(stock, [sql], keeps_connection=True) == [FAILED]:
                        # Stock DuckLake refuses what the server took, so there is nothing to compare with.
                        return verdicts
                    verdicts.log.append(sql)
        tables = columns_by_table(reference, stock)
        names = reference.ask(stock, [TABLES])
        # DuckLake's own statistics can be wrong, so the probes run on copies of what it scans.
        copies = stock + "".join(f"; CREATE TEMP TABLE {table} AS FROM lake.{table}" for table in tables)
        queries = {table: judge.probes(reference, copies, table) for table in tables}
        right = {table: reference.ask(copies, own) for table, own in queries.items()}
        client.ask(served, [])

        def compare():
            with rocklake_server.serve(directory) as server:
                served = judge.attach_server(server, inlined_rows)
                got = {table: client.ask(served, own) for table, own in queries.items()}
                has_right_tables = client.ask(served, [TABLES]) == names
            wrong = {table: first_difference(queries[table], got[table], right[table]) for table in queries}
            record(verdicts, directory, {table: query for table, query in wrong.items() if query}, has_right_tables)
            return [answer for table in queries for answer in got[table]]

        first = before = compare()
        with support.connect() as db:
            support.use(db, directory, serving=True)
            plan = support.rows(db, "FROM rocklake_verify() WHERE repair_action = 'rebuild_statistics'")
            if plan:
                support.rows(db, "FROM rocklake_repair(repairs := ['statistics'], confirm := true)")
        if plan:
            verdicts.log.append("-- the statistics repair")
            before = compare()
        with support.connect() as db:
            repair = verdicts.repair = conformance_repair.run_all(db, directory, "catalog", "data")
        verdicts.log.append("-- all")
        every_query = [query for table in queries for query in queries[table]]
        every_right = [answer for table in queries for answer in right[table]]
        repair.judge(every_query, every_right, before, compare() if repair.is_applied else before)
        repair.was_wrong = first != every_right
    return verdicts


def columns_by_table(reference, stock):
    listing = "SELECT table_name, column_name, data_type FROM duckdb_columns() WHERE database_name = 'lake'"
    (rows,) = reference.ask(stock, [f"{listing} AND table_name LIKE 't%'"], keeps_connection=True)
    tables = {}
    for table, column, kind in rows:
        tables.setdefault(table, []).append((column, kind))
    return tables


def first_difference(queries, got, right):
    return next((query for query, *answers in zip(queries, got, right, strict=True) if answers[0] != answers[1]), None)


def record(verdicts, directory, wrong, has_right_tables):
    with support.connect() as db:
        support.use(db, directory, serving=True)
        grave = support.rows(db, GRAVE)
        unrecorded = {table["table_name"] for table in support.rows(db, UNRECORDED_DELETES)} & set(wrong)
    verdicts.has_unrecorded_delete = bool(unrecorded)
    flagged = {finding["table_name"] for finding in grave}
    if not any(finding["affects_all_tables"] for finding in grave):
        verdicts.missed += [query for table, query in wrong.items() if table not in flagged | unrecorded]
        verdicts.without_trace += len(unrecorded - flagged)
    verdicts.is_judged = True
    verdicts.wrong_tables += len(wrong)
    if not wrong and has_right_tables:
        verdicts.right_lakes += 1
        verdicts.unproven += [f"{finding['check_id']}: {finding['message']}" for finding in grave]
