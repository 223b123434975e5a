"""`all` on what the real RockLake server lost. Stock DuckLake, after the same statements, has the right answers."""

import contextlib
import json
import re
import shutil
import tarfile

import ducklake_clients
import judge
import pytest
import rocklake_server
import support
from judge import FAILED
from support import failure, row, rows
from twins import create, insert, together

pytest_plugins = ["twins"]

ALL = "FROM rocklake_repair(repairs := ['all'], confirm := true)"


def left(steps):
    return [step for step in steps if step["status"] == "manual"]


def calls_in(step):
    return re.findall(r"CALL rocklake_repair\(.*?\]\)", step["advice"])


def confirmed(db, call):
    return rows(db, call.removesuffix(")") + ", confirm := true)")


@pytest.mark.parametrize(
    "name",
    ["filters", "nulls", "inlining", "one_delete", "two_deletes", "delete_across_files", "three_inserts", "truncate"],
)
def test_a_lake_that_was_served_wrongly_is_served_rightly_after_all(twin, name):
    archive = support.CATALOGS.parent / "faults/served.tar.gz"
    if not archive.is_file():
        pytest.skip("the served lakes are not in ../shared/faults")
    with tarfile.open(archive) as lakes:
        lakes.extractall(twin.directory / "lakes", filter="data")
    shutil.copytree(twin.directory / "lakes" / name, twin.directory, dirs_exist_ok=True)
    support.use(twin.db, twin.directory, serving=True)
    steps = rows(twin.db, ALL)
    assert left(steps) == [] and steps[0]["errors_before"] > steps[0]["errors_after"] == 0

    tables = json.loads((twin.directory / "case.json").read_text())["tables"]
    queries = [query for of_table in tables.values() for query in of_table]
    twin.inlined_rows = 10 if name == "inlining" else 0
    assert twin.served(*(query["query"] for query in queries)) == [query["right"] for query in queries]
    assert twin.status() == "ok" and rows(twin.db, ALL) == []


def test_a_week_of_ordinary_work_comes_back_to_all_its_rows_and_takes_another(twin):
    twin.run(
        create("t", "u", "m"),
        insert(0, 300),
        insert(0, 40, "m"),
        insert(40, 70, "m"),
        "CALL ducklake_merge_adjacent_files('lake', 'm')",
        insert(300, 600),
        "DELETE FROM t WHERE id % 20 = 7",
        "DELETE FROM m WHERE id % 9 = 0",
        together(insert(600, 900), insert(900, 1200), insert(0, 50, "u"), insert(50, 90, "u")),
        together(insert(1200, 1500), insert(90, 120, "u")),
        insert(1500, 2100),
        "ALTER TABLE t ADD COLUMN note VARCHAR DEFAULT 'none'",
        "CREATE VIEW w AS SELECT 1 AS one",
    )
    assert left(rows(twin.db, ALL)) == []
    assert twin.served("SELECT count(*), count(DISTINCT id) FROM t") == [[[2070, 2070]]]
    assert twin.is_right("t", "u", "m") and twin.status() == "ok"

    twin.run("UPDATE t SET v = -v WHERE id % 50 = 3", "DELETE FROM u WHERE id % 7 = 1", insert(200, 230, "u"))
    assert left(rows(twin.db, ALL)) == []
    assert twin.is_right("t", "u", "m") and twin.status() == "ok"


TWO_FILES = [create("t"), insert(0, 100), insert(100, 130)]
MENDED = {
    "deletes that overlap": [*TWO_FILES, "DELETE FROM t WHERE id % 10 = 1", "DELETE FROM t WHERE id % 5 = 1"],
    "an update of deleted rows": [*TWO_FILES, "DELETE FROM t WHERE id % 4 = 0", "UPDATE t SET v = 0 WHERE id % 2 = 0"],
    "a delete of updated rows": [*TWO_FILES, "UPDATE t SET v = 1 WHERE id % 2 = 0", "DELETE FROM t WHERE v % 4 = 0"],
    "an update of every row": [*TWO_FILES, "UPDATE t SET v = v + 1"],
    "an update of one whole file": [*TWO_FILES, "UPDATE t SET v = NULL WHERE id // 90 = 1"],
    "a merge after a delete": [
        *TWO_FILES,
        "DELETE FROM t WHERE id % 3 = 0",
        "CALL ducklake_merge_adjacent_files('lake')",
    ],
    "a load with its own delete": [*TWO_FILES, together(insert(200, 250), "DELETE FROM t WHERE id % 7 = 0")],
    "a rename after losses": [
        *TWO_FILES,
        "DELETE FROM t WHERE id % 3 = 0",
        together(insert(200, 220), insert(220, 250)),
        "ALTER TABLE t RENAME TO renamed",
    ],
}


@pytest.mark.parametrize("name", MENDED)
def test_all_mends_what_storage_determines(twin, name):
    twin.run(*MENDED[name])
    assert left(rows(twin.db, ALL)) == []
    assert twin.is_right("renamed" if "rename" in name else "t") and twin.status() == "ok"


def test_inlined_updates_flushes_and_changed_columns_are_mended(twin):
    twin.inlined_rows = 10
    twin.run(
        create("t", "u"),
        insert(0, 100),
        "UPDATE t SET v = 0 WHERE id % 50 = 2",
        insert(0, 3, "u"),
        "CALL ducklake_flush_inlined_data('lake')",
        insert(3, 5, "u"),
        "ALTER TABLE u ADD COLUMN note VARCHAR DEFAULT 'none'",
        create("z"),
    )
    assert left(rows(twin.db, ALL)) == []
    assert twin.is_right("t", "u", "z")
    twin.run("INSERT INTO u VALUES (9, 9, 'new')", insert(100, 102))
    assert twin.served("SELECT count(*), max(note) FROM u", "SELECT count(v) FROM t") == [[[6, "none"]], [[102]]]


def test_inlined_rows_are_served_after_a_rename(twin):
    twin.inlined_rows = 10
    twin.run("CREATE TABLE t (v INT, l INT[])", "INSERT INTO t VALUES (1, [2, 3])", "ALTER TABLE t RENAME TO u")
    assert left(rows(twin.db, ALL)) == [] and twin.status() == "ok"
    twin.run("INSERT INTO u VALUES (4, [5])")
    assert twin.served("FROM u ORDER BY v") == twin.right("FROM u ORDER BY v")


def test_an_inlined_time_with_a_zone_is_the_same_instant_for_every_reader(twin):
    twin.inlined_rows = 10
    twin.run("CREATE TABLE t (seen TIMESTAMPTZ)", "INSERT INTO t VALUES ('2024-01-01 00:00:00.25+02'), (NULL)")
    assert left(rows(twin.db, ALL)) == [] and twin.status() == "ok"
    query = "SELECT epoch_ms(seen) AS instant FROM {} WHERE seen IS NOT NULL"
    ((right,),) = twin.right(query.format("t"))
    assert twin.served(query.format("t")) == [[right]]
    twin.db.execute("SET TimeZone = 'Asia/Tokyo'")
    assert [row(twin.db, query.format("rocklake_doctor.read('t')"))["instant"]] == right
    metadata, _ = ducklake_clients.copy(twin.directory)
    assert ducklake_clients.run("1.5.5", metadata, query.format("t")) == [[right]]


def test_a_rewritten_file_keeps_every_type_and_its_row_ids(twin):
    values = """n AS id, if(n % 5 = 0, 'nan'::DOUBLE, n) AS x, [n, NULL, if(n % 2 = 0, n, NULL)][:n % 4] AS list,
        if(n % 3 = 0, NULL, {a: n, b: ['v' || n]}) AS nested, MAP {n: n::VARCHAR} AS map, n::DECIMAL(30, 2) AS wide,
        md5(n::VARCHAR)::UUID AS uuid, to_days(n::INT) AS span, (n::VARCHAR)::BLOB AS bytes, n % 2 = 0 AS flag,
        TIMESTAMPTZ '2024-01-01 00:00:00Z' + to_hours(n) AS seen, (-1 - n)::BIT::UBIGINT AS large, 
        repeat(sha256(n::VARCHAR), n % 6) AS text"""
    twin.run(
        f"CREATE TABLE t AS SELECT {values} FROM range(130000) AS numbers(n)",
    )
    row_ids = "SELECT sum(hash(rowid, id)) FROM t WHERE id % 7 <> 1"
    before = twin.served(row_ids)
    twin.run("DELETE FROM t WHERE id % 7 = 1")
    assert left(rows(twin.db, ALL)) == []
    queries = ["SELECT count(*), sum(hash(t)) FROM t", "SELECT count(*) FROM t WHERE x > 1e9"]
    assert twin.served(*queries, row_ids) == twin.right(*queries) + before and twin.status() == "ok"


def test_rows_that_a_later_delete_did_not_see_wait_for_the_operator(twin):
    twin.run(create("t"), together(insert(0, 100), insert(100, 130)), "DELETE FROM t WHERE id % 1000 = 7")
    (step,) = left(rows(twin.db, ALL))
    assert "did not see these rows" in step["advice"] and "(30 rows)" in step["advice"]
    assert twin.served("SELECT count(v) FROM t") == [[[99]]]
    register, _ = calls_in(step)
    assert left(confirmed(twin.db, register)) == []
    assert twin.is_right("t") and twin.status() == "ok"
    assert {step["status"] for step in confirmed(twin.db, register)} == {"skipped"}


def test_rows_that_were_inserted_again_are_not_doubled(twin):
    twin.run(create("t", "u"), together(insert(0, 10), insert(0, 30, "u")))
    twin.served(insert(0, 30, "u"))
    (step,) = left(rows(twin.db, ALL))
    assert "looks like a repeat" in step["advice"] and twin.status() == "critical"
    _, retire = calls_in(step)
    confirmed(twin.db, retire)
    assert twin.is_right("t", "u") and twin.status() == "ok"


def test_the_file_of_a_killed_transaction_is_not_taken_for_a_lost_one(twin):
    twin.run(create("t", "u"))
    with (
        rocklake_server.serve(twin.directory) as server,
        judge.Client(twin.directory, rocklake_server.CLIENT) as killed,
    ):
        killed.ask(judge.attach_server(server), ["BEGIN", insert(500, 517, "u")], keeps_connection=True)
    twin.run(together(insert(0, 10), insert(0, 30, "u")))
    (step,) = left(rows(twin.db, ALL))
    assert all(words in step["advice"] for words in ("30 rows lost", "(17 rows)", "(30 rows)", "failed"))
    confirmed(twin.db, calls_in(step)[0])
    assert twin.is_right("t", "u") and twin.status() == "ok"


def test_a_truncate_of_several_files_takes_one_call(twin):
    twin.run(*TWO_FILES, "TRUNCATE t", insert(200, 205))
    (step,) = left(rows(twin.db, ALL))
    assert "data_root" not in step["advice"] and "(100 rows)" in step["advice"]
    (retire,) = calls_in(step)
    confirmed(twin.db, retire)
    assert twin.is_right("t") and twin.status() == "ok"


def test_a_delete_by_range_that_may_have_removed_a_whole_file_waits_for_the_operator(twin):
    twin.run(*TWO_FILES, insert(130, 160), insert(160, 170), "DELETE FROM t WHERE abs(id - 115) < 25")
    (step,) = left(rows(twin.db, ALL))
    assert "(30 rows)" in step["advice"] and "(10 rows)" not in step["advice"] and twin.status() == "critical"
    confirmed(twin.db, calls_in(step)[0])
    assert twin.is_right("t") and twin.status() == "ok"


def test_two_versions_of_an_updated_row_are_not_guessed_at(twin):
    twin.run(*TWO_FILES, *["UPDATE t SET v = v + 1 WHERE id % 10 = 1"] * 2)
    (step,) = left(rows(twin.db, ALL))
    assert "two versions of a row" in step["advice"] and twin.status() == "critical"


def test_a_file_that_is_gone_can_be_retired_by_any_spelling_of_its_path(twin):
    twin.run(*TWO_FILES)
    gone = twin.files("t")[1]
    gone.unlink()
    retire = "FROM rocklake_repair(retire_files := [?])"
    with contextlib.chdir(twin.directory):
        spellings = [gone, gone.name, f"t/{gone.name}", f"./data/t/{gone.name}", f"file://{gone}"]
        assert len({rows(twin.db, retire, path)[0]["plan_id"] for path in spellings}) == 1
    assert "no file of the lake" in failure(twin.db, retire, f"elsewhere/{gone.name}")
    rows(twin.db, "FROM rocklake_repair(repairs := 'all', retire_files := [?], confirm := true)", gone)
    assert twin.served("SELECT count(v) FROM t WHERE id >= 50") == [[[50]]] and twin.status() == "ok"


def test_a_registered_delete_file_is_rewritten_and_history_stays(twin):
    twin.run(create("t"), insert(0, 100), "DELETE FROM t WHERE id % 10 = 1")
    steps = rows(twin.db, "FROM rocklake_repair(repairs := ['lost_files', 'placeholders'], confirm := true)")
    assert "register_delete_file" in {step["action"] for step in steps} and not twin.is_right("t")
    assert left(rows(twin.db, ALL)) == []
    assert twin.is_right("t") and twin.status() == "ok"
    # The server has no time travel.
    with contextlib.chdir(twin.directory):
        rows(twin.db, "FROM rocklake_copy('ducklake:copy.ducklake', confirm := true)")
    past = [f"SELECT count(v) FROM t AT (VERSION => {version})" for version in (3, 5)]
    assert twin.reference.ask(judge.attach_plain("copy.ducklake", "READ_ONLY"), past) == [[[100]], [[90]]]


def test_an_imported_lake_with_deletes_and_comments_is_served_after_all(db, real):
    rocklake_server.binary()
    directory = real("converted")
    tables = {name: facts["rows"] for name, facts in support.truth("converted")["reference"]["tables"].items()}
    rows(db, ALL)
    with rocklake_server.serve(directory) as server:
        answers = server.run(*(f"SELECT count(hash(t)) FROM {table} AS t" for table in tables))
    assert answers == [[[count]] for count in tables.values()]


def test_a_migrated_lake_with_every_kind_of_delete_is_served_after_all(twin):
    statements = [
        create("t", "p", "vectors"),
        "ALTER TABLE p SET PARTITIONED BY (v); INSERT INTO p SELECT n, n % 3 FROM range(90) AS numbers(n)",
        insert(0, 100),
        insert(100, 200),
        "CALL ducklake_merge_adjacent_files('lake', 't')",
        "DELETE FROM t WHERE id % 4 = 0; DELETE FROM t WHERE id % 5 = 0; DELETE FROM p WHERE id % 2 = 0",
        "CALL lake.set_option('write_deletion_vectors', true)",
        f"{insert(0, 100, 'vectors')}; DELETE FROM vectors WHERE id % 3 = 0",
        "CALL lake.set_option('data_inlining_row_limit', 5); DELETE FROM t WHERE id = 7",
    ]
    assert FAILED not in twin.right(*statements)
    with contextlib.chdir(twin.directory):
        rows(twin.db, "FROM rocklake_copy('catalog', catalog := 'ducklake:reference.ducklake', confirm := true)")
    shutil.copytree(twin.directory / "reference", twin.directory / "data", dirs_exist_ok=True)
    support.use(twin.db, twin.directory, serving=True)
    assert left(rows(twin.db, ALL)) == []
    assert twin.status() == "ok" and twin.is_right("t", "p", "vectors")
