"""rocklake_doctor.read gives the rows that a real client wrote and reads, or refuses."""

import ast
import json
import os

import installed
import odd_names
import plain_histories
import plain_lakes
import pytest
import read_judge
import server_lakes
import support
from rocklake_server import serve
from support import failure, literal, row, rows

SEEDS = range(int(os.environ.get("DUCKLAKE_SEEDS", "1")))
VALUES = r"""
    true, (-128)::INT1, 18446744073709551615::UBIGINT, 0.1::FLOAT, 1 / 3, 'nan'::DOUBLE, 12.345::DECIMAL(20, 3),
    DATE '0044-03-15 (BC)', TIME '01:02:03.000004', TIMESTAMP_NS '2020-01-02 03:04:05.123456789',
    TIMESTAMPTZ '2020-01-02 03:04:05+02', INTERVAL '1 month 2 days 3 seconds', 'it''s \x41 "ü"', '', 'NULL',
    '\x00\xFF\x5C'::BLOB, 'bytes'::BLOB, 'aaaaaaaa-0000-0000-0000-000000000001'::UUID, '{"a": [1]}'::JSON, [1, NULL],
    {'a b': 'x, y', 'c': [1.5]}, MAP {'k': 1}"""
NESTED_TEXT = r"['NULL', NULL, '', ' a ', 'b\c', '''', '[', 'x=y'] AS texts, {'b': '\x00\x5C\x27'::BLOB} AS bytes"
EVOLUTION = [
    "CREATE TABLE t (id INT, s STRUCT(a INT, b TEXT), l STRUCT(x INT1)[], m MAP(INT, STRUCT(v INT)))",
    "INSERT INTO t SELECT range, {'a': range, 'b': 'one'}, [{'x': 1}, NULL], MAP {1: {'v': 2}} FROM range(40)",
    "INSERT INTO t VALUES (100, NULL, NULL, NULL), (101, {'a': NULL, 'b': NULL}, [], MAP {})",
    "ALTER TABLE t DROP COLUMN s.a",
    "ALTER TABLE t ADD COLUMN s.a INT DEFAULT 7",
    "ALTER TABLE t RENAME COLUMN s.b TO c",
    "ALTER TABLE t ADD COLUMN l.element.y TEXT",
    "ALTER TABLE t ADD COLUMN m.value.w INT",
    "ALTER TABLE t ALTER id TYPE BIGINT",
    "ALTER TABLE t ADD COLUMN more TEXT DEFAULT 'it''s'",
    "INSERT INTO t (id) FROM range(200, 240)",
    "DELETE FROM t WHERE id BETWEEN 5 AND 25",
    "DELETE FROM t WHERE id = 201",
]


def assert_equals_ducklake(lake):
    with plain_lakes.load_scanner(read_judge.connect(), lake.backend) as connection:
        schema = "public" if lake.backend == "postgres" else "main"
        expected = read_judge.stock_answers(connection, lake.catalog, schema=schema)
        verdicts = list(read_judge.verdicts(connection, lake.catalog, expected))
    assert verdicts and [each for each in verdicts if each[-1] != "equal"] == []


def count(db, arguments):
    return db.execute(f"SELECT count(*) FROM rocklake_doctor.read({arguments})").fetchone()[0]


def test_every_type_reads_the_same_inlined_and_in_a_file(plain):
    plain.run(
        f"CREATE TABLE t AS FROM (VALUES ({VALUES})) LIMIT 0",
        f"INSERT INTO t VALUES ({VALUES})",
        "INSERT INTO t DEFAULT VALUES",
        f"INSERT INTO t SELECT {VALUES} FROM range(20)",
    )
    assert_equals_ducklake(plain)


def test_nested_text_survives_inlining(new_lake):
    lake = new_lake("duckdb")
    lake.run(f"CREATE TABLE t AS SELECT {NESTED_TEXT}, 'a' || chr(0) || 'b' AS nul")
    assert not list(lake.data.rglob("*.parquet"))
    assert_equals_ducklake(lake)


def test_evolved_columns_and_deletes_read_the_same_at_every_snapshot(plain):
    plain.run(*EVOLUTION)
    assert_equals_ducklake(plain)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_history_reads_the_same_at_every_snapshot(plain, seed):
    history = plain_histories.History(plain, f"read {plain.backend} {seed}")
    history.extend(25)
    if not history.is_unloadable:
        assert_equals_ducklake(plain)


def test_a_sample_of_the_sound_lakes_reads_as_in_ducklake(tmp_path, monkeypatch):
    samples = plain_lakes.unpack_samples("sound", tmp_path)
    special = [each for each in samples if each[0].name.startswith("own-")]
    verdicts = []
    for directory, case in samples[::15] + special:
        monkeypatch.chdir(directory)
        with read_judge.connect() as connection:
            verdicts += [(directory.name, *each) for each in read_judge.judge_sample(connection, directory, case)]
    assert len(verdicts) > 100 and [each for each in verdicts if each[-1] != "equal"] == []


def test_the_bystander_of_each_broken_lake_is_read(db, tmp_path, monkeypatch):
    plain_lakes.load_scanner(db, "sqlite")
    for directory, case in plain_lakes.unpack_samples("broken", tmp_path):
        monkeypatch.chdir(directory)
        if right := case.get("right", {}).get("row_counts", {}).get("bystander"):
            assert count(db, "'bystander', catalog := 'metadata.ducklake'") == right, directory.name


def test_added_files_take_values_from_their_paths(new_lake):
    lake = new_lake("duckdb")
    statements = ["CREATE TABLE t (id INT, day DATE, place TEXT)"]
    for day, place in [("2020-01-02", "a%20b"), ("NULL", "NULL"), ("__HIVE_DEFAULT_PARTITION__",) * 2]:
        file = lake.directory / f"added/day={day}/place={place}/f.parquet"
        file.parent.mkdir(parents=True)
        statements += [
            f"COPY (SELECT 1 AS ID, 2 AS file_row_number, 3 AS file_index) TO {literal(file)}",
            f"CALL ducklake_add_data_files('lake', 't', {literal(file)}, ignore_extra_columns => true)",
        ]
    lake.run(*statements)
    assert_equals_ducklake(lake)


def test_columns_and_paths_that_mean_something_to_read_parquet_are_plain_data(new_lake):
    lake = new_lake("duckdb", "id=7/a[1]*")
    lake.run(
        "CREATE TABLE t AS SELECT range AS id, 5 AS file_row_number, 6 AS file_index, 7 AS c0 FROM range(50)",
        "INSERT INTO t FROM t",
        "DELETE FROM t WHERE id < 20",
    )
    assert_equals_ducklake(lake)


@pytest.mark.parametrize("deleted", [0, 50])
def test_filters_and_projections_reach_the_parquet_scan(db, new_lake, deleted):
    lake = new_lake("duckdb")
    lake.run("CREATE TABLE t AS SELECT 'x' AS wide, range AS id FROM range(500)", f"DELETE FROM t WHERE id < {deleted}")
    lake.use(db)
    query = "EXPLAIN (ANALYZE, FORMAT json) SELECT id FROM rocklake_doctor.read('t') WHERE id > 400"
    step = json.loads(db.execute(query).fetchone()[1])
    while step["children"]:
        step = step["children"][0]
    assert (step["operator_name"].strip(), step["operator_cardinality"]) == ("READ_PARQUET", 99)
    assert step["extra_info"]["Projections"] == "c1"


def test_a_filter_on_lineage_gives_that_files_rows(db, new_lake):
    lake = new_lake("duckdb")
    lake.run("CREATE TABLE t AS FROM range(100)", "INSERT INTO t FROM range(100, 300)", "DELETE FROM t WHERE range % 2")
    lake.use(db)
    query = "SELECT count(*), min(row_id) FROM rocklake_doctor.read('t', lineage := true) WHERE data_file_id = 1"
    assert db.execute(query).fetchall() == [(100, 100)]


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ("UPDATE ducklake_data_file SET path = 'gone.parquet'", "gone.parquet does not exist"),
        ("UPDATE ducklake_data_file SET record_count = 7", "has 100 rows, where the catalog says 7"),
        ("UPDATE ducklake_data_file SET begin_snapshot = NULL", "its begin_snapshot is NULL"),
        ("UPDATE ducklake_data_file SET mapping_id = 9", "name mapping 9"),
        ("UPDATE ducklake_column SET column_type = 'date'", "another type"),
        ("UPDATE ducklake_column SET column_type = 'int); DROP TABLE x; --'", "does not know"),
        ("UPDATE ducklake_column SET column_id = 50", "none of the table's field ids"),
        ("INSERT INTO ducklake_column FROM ducklake_column; DELETE FROM ducklake_inlined_data_1_1", "two versions"),
        ("UPDATE ducklake_delete_file SET path = ''", "has no path"),
        ("DROP TABLE ducklake_delete_file", "ducklake_delete_file is missing"),
        ("DROP TABLE ducklake_inlined_data_1_1", "ducklake_inlined_data_1_1 is missing"),
    ],
)
def test_what_cannot_be_read_exactly_is_refused(db, new_lake, edit, cause):
    lake = new_lake("duckdb")
    lake.run("CREATE TABLE t AS FROM range(100)", "DELETE FROM t WHERE range < 50", "INSERT INTO t VALUES (1)")
    lake.edit(edit)
    lake.use(db)
    message = failure(db, "FROM rocklake_doctor.read('t')")
    assert "rocklake: damaged: main.t cannot be read exactly" in message and cause in message


def test_a_table_is_found_by_any_of_its_names_and_at_a_time(db, new_lake):
    lake = new_lake("duckdb")
    lake.run("CREATE TABLE t AS FROM range(100)", "ALTER TABLE t RENAME TO u", "DELETE FROM u", "DROP TABLE u")
    ((time,),) = lake.edit("SELECT snapshot_time::VARCHAR FROM ducklake_snapshot WHERE snapshot_id = 2")
    lake.use(db)
    assert [count(db, each) for each in ("'MAIN.U', 1", f"'t', at_time := '{time}'", "'#1', 3")] == [100, 100, 0]
    assert "only at snapshots 1 to 3. Choose another with at_snapshot" in failure(db, "FROM rocklake_doctor.read('u')")
    assert "past the latest" in failure(db, "FROM rocklake_doctor.read('u', 9)")
    assert "table_name is missing" in failure(db, "FROM rocklake_doctor.read(NULL)")
    assert row(db, "SELECT count(*) AS n FROM rocklake_doctor.read(?, at_snapshot := ?)", "t", 1) == {"n": 100}


@pytest.mark.parametrize("name", ["plain", "basic", "encrypted", "defaults", "view", "maintained"])
def test_a_lake_of_the_real_server_has_the_rows_of_its_reference(db, real, monkeypatch, name):
    monkeypatch.chdir(real(name))
    tables = support.truth(name)["reference"]["tables"]
    assert tables
    for table, right in tables.items():
        columns = db.execute(f"DESCRIBE FROM rocklake_doctor.read({literal(table)})").fetchall()
        assert [f"{column[0]} {column[1]}" for column in columns] == right["columns"]
        assert count(db, literal(table)) == right["rows"]


def test_inlined_rows_that_rocklake_overwrote_are_refused_and_the_latest_are_read(db, real):
    real("deletes")
    assert count(db, "'inlined'") == support.truth("deletes")["reference"]["tables"]["main.inlined"]["rows"]
    assert "did not keep the inlined rows" in failure(db, "FROM rocklake_doctor.read('inlined', 4)")


def test_rows_that_the_real_server_inlined_keep_their_values(db, tmp_path):
    # The server fails to commit text that holds a quote.
    values = VALUES.replace("it''s", "its").replace("ü", "u")
    with serve(tmp_path) as server:
        create = f"CREATE TABLE t AS FROM (VALUES ({values})) LIMIT 0"
        server.run(create, f"INSERT INTO t VALUES ({values})", inlined_rows=10)
    support.use(db, tmp_path)
    assert not list(tmp_path.rglob("*.parquet"))
    assert read_judge.answer(db, "rocklake_doctor.read('t')") == read_judge.answer(db, f"(FROM (VALUES ({values})))")


def test_without_a_data_root_the_error_asks_for_one(db, tmp_path):
    support.use(db, server_lakes.copy("sound", tmp_path), data=False)
    assert "Pass data_root" in failure(db, "FROM rocklake_doctor.read('ships')")


def test_odd_names_stay_text(db, tmp_path):
    support.use(db, odd_names.build(tmp_path))
    for table in odd_names.TABLES:
        found = rows(db, "FROM rocklake_doctor.read(?)", odd_names.identifier(odd_names.SCHEMA, table))
        assert len(found) == 11 and list(found[0]) == ["id", odd_names.COLUMN, "x"]


def test_a_files_key_is_shown_only_when_asked_for(db, tmp_path, monkeypatch):
    (directory,) = (each for each, _ in plain_lakes.unpack_samples("sound", tmp_path) if each.name == "own-encrypted")
    monkeypatch.chdir(directory)
    rows(db, "CALL rocklake_use('metadata.ducklake')")
    file = rows(db, "FROM rocklake_table('data_file', reveal_secrets := true) WHERE end_snapshot IS NULL")[0]
    table, key = f"'#{file['table_id']}'", file["encryption_key"]
    query = f"SELECT rocklake_read_sql({table}, NULL, NULL, false, ?{', NULL' * 7})"
    assert key in str(rows(db, query, True)) and key not in str(rows(db, query, False))
    assert key not in str(rows(db, f"EXPLAIN ANALYZE FROM rocklake_doctor.read({table})"))


@pytest.mark.parametrize("version", ["1.5.3", "2.0.1"])
def test_other_duckdb_releases_read_the_same_rows(new_lake, version):
    lake = new_lake("duckdb")
    text = "SELECT list(t::VARCHAR ORDER BY id) FROM {} AS t"
    right = lake.run(*EVOLUTION, text.format("t"))
    query = text.format(f"rocklake_doctor.read('t', catalog := {literal(lake.catalog)})")
    code = f"""
import duckdb
db = duckdb.connect(config={support.CONFIG!r})
db.load_extension({str(support.EXTENSION)!r})
print(db.execute({query!r}).fetchall())"""
    site = support.ROOT / f".venv/versions/duckdb-{version}"
    assert ast.literal_eval(installed.python(code, site, lake.directory)) == right
