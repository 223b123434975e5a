"""Compares rocklake_doctor.read with stock DuckLake. Run as a script, it does so on every sound sample lake."""

import os
import sys
import tempfile
from collections import Counter

import duckdb
import plain_lakes
import support

TABLES = """
SELECT snapshot_id, schema_name, table_name, table_id
FROM {0}.ducklake_snapshot, {0}.ducklake_table AS t JOIN {0}.ducklake_schema USING (schema_id)
WHERE t.begin_snapshot <= snapshot_id AND coalesce(snapshot_id < t.end_snapshot, true)
ORDER BY ALL"""


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def connect():
    connection = plain_lakes.stock_connection("sqlite")
    connection.load_extension(str(support.EXTENSION))
    return connection


def answer(connection, relation):
    """The columns with their types, and the rows as text in a fixed order."""
    cursor = connection.execute(f"FROM {relation} LIMIT 0")
    columns = [(column[0], str(column[1])) for column in cursor.description]
    texts = f"SELECT row(*COLUMNS(*))::VARCHAR AS text FROM {relation}"
    digest = f"SELECT count(*), sum(hash(text)), min(text, 5) FROM ({texts})"
    return columns, connection.execute(digest).fetchone()


def stock_answers(connection, catalog, options="READ_ONLY", schema="main"):
    """By snapshot, table name and table id. What DuckLake itself cannot read is left out."""
    connection.execute(f"ATTACH {support.literal(catalog)} AS lake ({options})")
    answers = {}
    tables = connection.execute(TABLES.format(f"__ducklake_metadata_lake.{schema}")).fetchall()
    for snapshot, schema_name, table_name, table_id in tables:
        name = f"{quoted(schema_name)}.{quoted(table_name)}"
        rows = f"(SELECT *, rowid AS lineage FROM lake.{name} AT (VERSION => {snapshot}))"
        try:
            answers[snapshot, name, table_id] = answer(connection, rows)
        except duckdb.Error as error:
            print(f"DuckLake cannot read {name} at {snapshot}: {error}", file=sys.stderr)
    connection.execute("DETACH lake")
    return answers


def verdicts(connection, catalog, expected):
    """For each expected answer `equal`, the refusal, or what is wrong."""
    for (snapshot, name, table_id), right in expected.items():
        arguments = f"{support.literal(name)}, {snapshot}, lineage := true, catalog := {support.literal(catalog)}"
        with_lineage = f"FROM rocklake_doctor.read({arguments})"
        try:
            connection.execute(f"CREATE OR REPLACE TEMP TABLE ours AS {with_lineage}")
            *own, _, row_id = (quoted(column[0]) for column in connection.execute("FROM ours LIMIT 0").description)
            ours = answer(connection, f"(SELECT {', '.join(own)}, {row_id} AS lineage FROM ours)")
            verdict = "equal" if ours == right else f"wrong: {ours}, not {right}"
        except duckdb.Error as error:
            verdict = f"{'refused' if 'cannot be read exactly' in str(error) else 'failed'}: {error}"
        yield snapshot, name, table_id, verdict


def judge_sample(connection, directory, case):
    """The working directory must be the lake's."""
    backend = "sqlite:" if case.get("metadata_format") == "sqlite" else ""
    catalog = f"ducklake:{backend}{directory / 'metadata.ducklake'}"
    return list(verdicts(connection, catalog, stock_answers(connection, catalog)))


def main():
    reads, tables = Counter(), Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for directory, case in plain_lakes.unpack_samples("sound", scratch):
            if sys.argv[1:] and not any(word in directory.name for word in sys.argv[1:]):
                continue
            os.chdir(directory)
            worst = {}
            with connect() as connection:
                for snapshot, name, table_id, verdict in judge_sample(connection, directory, case):
                    kind = verdict.partition(":")[0]
                    reads[kind] += 1
                    if kind != "equal" and worst.get(table_id, "equal") == "equal":
                        print(directory.name, name, snapshot, verdict, flush=True)
                    worst[table_id] = max(kind, worst.get(table_id, kind))
            tables.update(worst.values())
    print(f"tables: {dict(tables)}; reads: {dict(reads)}")


if __name__ == "__main__":
    main()
