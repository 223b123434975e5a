"""Random single edits of metadata rows and Parquet bytes, judged by whether the client's answers change."""

import contextlib
import random
import shutil
from dataclasses import dataclass

import conformance_repair
import duckdb
import judge
import plain_lakes
import pyarrow
import pyarrow.parquet
import rocklake_server
import support

ROWS = """INSERT INTO t SELECT n, ['north', 'south', 'east'][n % 3 + 1], if(n % 7 = 0, NULL, n / 4)
    FROM range({}, {}) AS numbers(n)"""
CREATE = "CREATE TABLE t (id BIGINT, region VARCHAR, amount DOUBLE)"
# Each lake has one table. Up to ten rows or deletes are inlined.
PLAIN = {
    "files and deletes": [
        CREATE,
        ROWS.format(0, 60),
        ROWS.format(100, 160),
        "DELETE FROM t WHERE id < 60 AND id % 4 = 1",
        "DELETE FROM t WHERE id IN (101, 130)",
        "UPDATE t SET amount = -amount WHERE id > 140",
        ROWS.format(200, 203),
    ],
    "merged and altered": [
        CREATE,
        ROWS.format(0, 40),
        ROWS.format(40, 80),
        ROWS.format(100, 106),
        "DELETE FROM t WHERE id = 102",
        "CALL ducklake_flush_inlined_data('lake')",
        "CALL ducklake_merge_adjacent_files('lake')",
        "ALTER TABLE t ADD COLUMN grade INTEGER DEFAULT 5",
        "INSERT INTO t SELECT n, 'west', n, n % 3 FROM range(200, 230) AS numbers(n)",
    ],
    "partitioned and nested": [
        "CREATE TABLE t (id BIGINT, day DATE, tags VARCHAR[], place STRUCT(x INTEGER, y INTEGER))",
        "ALTER TABLE t SET PARTITIONED BY (bucket(2, id), year(day))",
        """INSERT INTO t SELECT n, DATE '2024-12-30' + (n % 4)::INTEGER, ['a', 'b' || n % 3], {x: n % 5, y: n % 2}
            FROM range(120) AS numbers(n)""",
    ],
    "added with checksums": [
        CREATE,
        "CALL ducklake_add_data_files('lake', 't', 'data/added.parquet')",
        ROWS.format(100, 140),
    ],
    "deletion vectors": [
        CREATE,
        "CALL lake.set_option('write_deletion_vectors', true)",
        ROWS.format(0, 80),
        "DELETE FROM t WHERE id % 3 = 0",
    ],
}
# The server cannot serve a delete file, so these have none.
SERVED = {
    "served files": [CREATE, ROWS.format(0, 60), ROWS.format(100, 160)],
    "served inlined rows": [CREATE, ROWS.format(0, 60), ROWS.format(100, 103)],
}
ENVELOPE_BYTES = 5
ERRORS = "SELECT check_id FROM rocklake_verify(catalog := ?, data_root := ?, files := 'data') WHERE severity = 'error'"


@dataclass
class Edit:
    lake: str
    kind: str
    detail: str
    changes_answers: bool = False
    is_found: bool = False
    repair: conformance_repair.Repair | None = None

    @property
    def destroys_rows(self):
        """It changed the only copy of a value, or of the fact that a row was deleted."""
        return self.kind.startswith(("a byte of", "inlined_data:", "inlined_delete:", "RockLake's inlined_insert"))


def run(name, seed, count, directory):
    """Makes `count` edits, each to a fresh copy of one lake, and repairs each."""
    chance, edits = random.Random(f"{name} {seed}"), []
    lake, original = directory / "lake", directory / "original"
    (lake / "data").mkdir(parents=True)
    is_served = name in SERVED
    with judge.Client(lake, rocklake_server.CLIENT if is_served else "") as client, support.connect() as db:
        attached = (served_lake if is_served else plain_lake)(name, lake, client, db)
        shutil.copytree(lake, original)
        with attached() as setup:
            queries = judge.probes(client, setup, "t")
            right = client.ask(setup, queries)
        assert judge.FAILED not in right and not has_error(db, lake, is_served), f"the lake {name!r} is not sound"
        for _ in range(count):
            shutil.rmtree(lake / "catalog", ignore_errors=True)
            shutil.rmtree(lake / "data")
            # A client that failed may still hold its lock on the old file.
            (lake / "metadata.ducklake").unlink(missing_ok=True)
            shutil.copytree(original, lake, dirs_exist_ok=True)
            if chance.random() < 0.2:
                edit = Edit(name, *edit_file(chance, lake))
            else:
                edit = Edit(name, *(edit_key(chance, lake, db) if is_served else edit_row(chance, lake)))
            is_found = is_served and has_error(db, lake, is_served)
            before = answers(attached, client, queries)
            edit.changes_answers = before != right
            # The server writes when it starts, so its lake was verified before.
            edit.is_found = is_found or (edit.changes_answers and not is_served and has_error(db, lake, is_served))
            if judge.FAILED in before:
                # It may still hold its lock on the file.
                client.__exit__()
            edit.repair = conformance_repair.run_all(db, lake, *address(is_served))
            after = answers(attached, client, queries) if edit.repair.is_applied else before
            edit.repair.judge(queries, right, before, after)
            edits.append(edit)
    return edits


def answers(attached, client, queries):
    try:
        with attached() as setup:
            return client.ask(setup, queries)
    except rocklake_server.DidNotStart:
        return [judge.FAILED] * len(queries)


def address(is_served):
    """The catalog and the data root, from the lake's directory."""
    return ("catalog", "data") if is_served else ("metadata.ducklake", None)


def has_error(db, lake, is_served):
    try:
        with contextlib.chdir(lake):
            return bool(support.rows(db, ERRORS, *address(is_served)))
    except duckdb.InvalidInputException as refusal:
        assert "rocklake: internal" not in str(refusal), refusal
        return True


def plain_lake(name, lake, client, _):
    added = pyarrow.table({"id": range(50), "region": ["far", "near"] * 25, "amount": [n / 2 for n in range(50)]})
    if "added" in name:
        pyarrow.parquet.write_table(added, lake / "data/added.parquet", write_page_checksum=True)
    answers = client.ask(judge.attach_plain("metadata.ducklake", "DATA_PATH 'data/'"), PLAIN[name])
    assert judge.FAILED not in answers, answers
    return lambda: contextlib.nullcontext(judge.attach_plain("metadata.ducklake", "READ_ONLY"))


def served_lake(name, lake, client, db):
    (lake / "catalog").mkdir()

    @contextlib.contextmanager
    def attached():
        with rocklake_server.serve(lake) as server:
            yield judge.attach_server(server, 10 if "inlined" in name else 0)

    with attached() as setup:
        assert judge.FAILED not in client.ask(setup, SERVED[name])
    support.use(db, lake)
    support.rows(db, "FROM rocklake_repair(repairs := ['statistics'], confirm := true)")
    return attached


def edit_file(chance, lake):
    path = chance.choice(sorted(path for path in (lake / "data").rglob("*") if path.is_file()))
    content = bytearray(path.read_bytes())
    at = chance.randrange(len(content))
    content[at] ^= chance.choice([1 << chance.randrange(8), chance.randrange(1, 256)])
    path.write_bytes(content)
    is_in_footer = at >= len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    if path.suffix == ".puffin":
        kind = "a byte of a deletion vector"
    elif is_in_footer:
        kind = "a byte of a footer"
    else:
        kind = f"a byte of a page {'with' if path.name == 'added.parquet' else 'without'} a checksum"
    return kind, f"{path.relative_to(lake)} at {at}"


def changed(chance, value, neighbours):
    """Another value of its type: a near one, one of another row, or none."""
    if isinstance(value, bool):
        near = [not value]
    elif isinstance(value, int):
        near = [value + 1, abs(value - 1), value * 10 + 7]
    elif isinstance(value, float):
        near = [value + 1, value * 10 + 7]
    elif isinstance(value, str) and value:
        at = chance.randrange(len(value))
        near = [value[:at] + chance.choice("019x") + value[at + 1 :], value[:-1]]
    else:
        near = []
    others = [other for other in neighbours if other != value]
    return chance.choice([*near, *near, None, *chance.sample(others, min(2, len(others)))])


def edit_row(chance, lake):
    with duckdb.connect(lake / "metadata.ducklake", config=plain_lakes.CONFIG) as db:
        tables = db.execute("SELECT table_name FROM duckdb_tables() WHERE estimated_size > 0 ORDER BY ALL").fetchall()
        stored = []
        while not stored:
            (table,) = chance.choice(tables)
            stored = support.rows(db, f"SELECT rowid, * FROM {table} ORDER BY rowid")
        row = chance.choice(stored)
        where, roll = f"WHERE rowid = {row['rowid']}", chance.random()
        entity = table.removeprefix("ducklake_").rstrip("_0123456789")
        column = chance.choice(list(row)[1:])
        value = changed(chance, row[column], [other[column] for other in stored])
        if row[column] is None and column.endswith(("_id", "_snapshot", "_column", "_max")):
            value = chance.randint(1, 6)
        if roll < 0.12:
            kind, sql, parameters = f"{entity}: a row removed", f"DELETE FROM {table} {where}", []
        elif roll < 0.2:
            kind, sql, parameters = f"{entity}: a row repeated", f"INSERT INTO {table} FROM {table} {where}", []
        else:
            kind, sql, parameters = f"{entity}: {column}", f'UPDATE {table} SET "{column}" = ? {where}', [value]
        # A primary key refuses some edits.
        with contextlib.suppress(duckdb.ConstraintException, duckdb.ConversionException):
            db.execute(sql, parameters)
        return kind, f"{sql} {parameters} in {list(row.values())[1:]}"


def edit_key(chance, lake, db):
    stored = support.rows(db, "SELECT entity, key, raw_key, raw_value, encoding, decoded FROM rocklake_scan('')")
    stored = [row for row in stored if "audit" not in row["key"]]
    entity = chance.choice(sorted({row["entity"] for row in stored}))
    row = chance.choice([row for row in stored if row["entity"] == entity])
    fields = protobuf_fields(row["raw_value"][ENVELOPE_BYTES:]) if row["encoding"] == "protobuf" else {}
    if not fields or chance.random() < 0.15:
        support.edit(lake / "catalog", {row["raw_key"]: None})
        return f"RockLake's {entity}: a row removed", row["key"]
    number = chance.choice(list(fields))
    fields[number] = changed(chance, fields[number], [])
    support.edit(lake / "catalog", {row["raw_key"]: row["raw_value"][:ENVELOPE_BYTES] + protobuf(fields)})
    return f"RockLake's {entity}: field {number}", f"{fields[number]!r} in {row['decoded']}"


def protobuf_fields(message):
    """For messages of numbers and texts."""
    stream, fields = iter(message), {}

    def varint(byte):
        return byte if byte < 128 else byte - 128 + (varint(next(stream)) << 7)

    for first in stream:
        tag = varint(first)
        value = varint(next(stream))
        fields[tag >> 3] = bytes(next(stream) for _ in range(value)).decode("latin-1") if tag & 7 == 2 else value
    return fields


def protobuf(fields):
    message = b""
    for number, value in fields.items():
        if isinstance(value, str):
            message += support.varint(number << 3 | 2) + support.varint(len(value)) + value.encode("latin-1")
        elif value is not None:
            message += support.varint(number << 3) + support.varint(value)
    return message
