"""rocklake_copy. The judge is what stock DuckLake, or the real server's client, then reads."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import threading
import time

import copies
import ducklake_clients
import judge
import plain_lakes
import pytest
import rocklake_server
import s3
import support
from copies import attach, contents, copy, remarks

pytest_plugins = ["s3"]

EVERY_TYPE = [
    """CREATE TABLE typed (
        id INT, tiny TINYINT, big UBIGINT, huge HUGEINT, flag BOOLEAN, real FLOAT, number DOUBLE, money DECIMAL(9, 2),
        words VARCHAR, bytes BLOB, document JSON, day DATE, clock TIME, moment TIMESTAMPTZ, span INTERVAL, uuid UUID,
        "a ""list" VARCHAR[], record STRUCT("x y" INT, z VARCHAR), pairs MAP(VARCHAR, INT)
    )""",
    r"""INSERT INTO typed VALUES (
        1, -8, 18446744073709551615, -5, true, 'nan', 0.1, -1.5, 'it''s \x41 é', '\x00\xAA'::BLOB, '{"a": 1}',
        '2020-02-29', '01:02:03.5', '2020-01-01 01:02:03+02', INTERVAL 35 DAY, '5fde93b8-d643-4595-8d7b-88f85cfe0534',
        ['a''b', NULL, 'NULL', 'c, d'], {'x y': 1, 'z': '}'}, MAP {'k=': 1}
    )""",
    "INSERT INTO typed (id, words, bytes, flag) VALUES (2, '', '', false), (3, NULL, NULL, NULL)",
    "UPDATE typed SET words = 'changed' WHERE id = 3",
]
HISTORY = [
    *EVERY_TYPE,
    "CREATE SCHEMA sales",
    "CREATE TABLE sales.orders (id INT, region VARCHAR)",
    "ALTER TABLE sales.orders SET PARTITIONED BY (region)",
    "INSERT INTO sales.orders SELECT range, ['east', 'west'][range % 2 + 1] FROM range(100)",
    "DELETE FROM sales.orders WHERE id BETWEEN 20 AND 70",
    "DELETE FROM sales.orders WHERE id = 3",
    "ALTER TABLE sales.orders ADD COLUMN amount INT DEFAULT 7",
    "INSERT INTO sales.orders VALUES (500, 'north', 1)",
    "CREATE MACRO twice(x) AS 2 * x",
    "CREATE MACRO twice(x) AS TABLE SELECT x, x",
    "CREATE VIEW sales.small AS FROM sales.orders WHERE id < 10",
]


@pytest.fixture
def client(tmp_path):
    with copies.client(tmp_path) as stock:
        yield stock


@pytest.mark.parametrize("name", ["plain", "maintained", "encrypted", "deletes", "imported", "empty"])
def test_a_backup_has_every_key_of_its_source_which_does_not_change(db, real, tmp_path, name):
    lake = real(name)
    before = support.tree(lake)
    result = copy(db, tmp_path / "backup")
    every_key = "SELECT raw_key, raw_value FROM rocklake_scan('', catalog := ?, reveal_secrets := true)"
    assert support.rows(db, every_key, tmp_path / "backup") == support.rows(db, every_key, lake / "catalog") != []
    assert support.tree(lake) == before
    assert "Two catalogs" in result[None]["notes"][-1]


def test_a_backup_is_encrypted_if_its_source_is_and_can_take_a_new_key(db, real, tmp_path):
    real("encrypted")
    copy(db, tmp_path / "same")
    copy(db, tmp_path / "new", target_encryption_key="ab" * 32)
    latest = "SELECT latest_snapshot FROM rocklake_inspect(catalog := ?, encryption_key := ?)"
    with support.connect() as other:
        assert "rocklake: encrypted:" in support.failure(other, latest, tmp_path / "same", None)
        assert support.row(other, latest, tmp_path / "same", support.KEY) == {"latest_snapshot": 11}
        assert support.row(other, latest, tmp_path / "new", "ab" * 32) == {"latest_snapshot": 11}


def test_backups_beside_a_live_writer_are_sound_and_never_fence_it(db, tmp_path):
    command = [support.LAKE_BUILDER, "churn", tmp_path / "lake", "--seconds", "600"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as writer:
        assert writer.stdout.readline() == "ready\n"
        support.use(db, tmp_path / "lake", data=False)
        snapshots = []
        for number in range(8):
            copy(db, tmp_path / f"backup{number}")
            sql = f"FROM rocklake_verify_report(catalog := ?, files := 'none', {support.STORED_ONLY})"
            report = support.row(db, sql, tmp_path / f"backup{number}")
            assert report["errors"] == []
            snapshots.append(report["snapshot"])
        writer.communicate()
    assert writer.returncode == 0 and snapshots == sorted(snapshots) and snapshots[0] < snapshots[-1]


def test_a_backup_goes_to_a_bucket_and_back(db, healthy, bucket, tmp_path):
    options = s3.as_map(bucket.options)
    url = bucket.url("backups/monday")
    support.rows(db, f"CALL rocklake_copy(?, target_storage_options := {options}, confirm := true)", url)
    back = f"CALL rocklake_copy(?, catalog := ?, storage_options := {options}, confirm := true)"
    support.rows(db, back, tmp_path / "back", url)
    assert support.rows(db, "FROM rocklake_diff(other_catalog := ?)", tmp_path / "back") == []


@pytest.mark.parametrize("version", ducklake_clients.VERSIONS)
@pytest.mark.parametrize("name", ["plain", "maintained", "defaults", "imported", "converted", "migrated"])
def test_the_way_out_has_the_reference_rows_and_takes_writes(db, real, tmp_path, name, version):
    real(name)
    truth = support.truth(name)
    result = copy(db, f"ducklake:{tmp_path}/out.ducklake")
    assert remarks(result, "lost", "uncertain") == []
    counts = {f"FROM {table}": reference["rows"] for table, reference in truth["reference"]["tables"].items()}
    for older in truth["older_snapshots"]:
        for table, rows in older["reference_row_counts"].items():
            counts[f"FROM {table} AT (VERSION => {older['snapshot_id']})"] = rows
    with copies.client(tmp_path, version) as stock:
        setup = attach(stock, "out.ducklake", "READ_ONLY false")
        answers = stock.ask(setup, [f"SELECT count(*) {clause}" for clause in counts])
        assert answers == [[[rows]] for rows in counts.values()]
        failed, after = copies.write_and_maintain(stock, setup)
    assert failed == []
    expected = [2 * table["rows"] + (table["rows"] > 0) for table in truth["reference"]["tables"].values()]
    assert sorted(rows[0][0] for rows in list(after.values())[1:]) == sorted([*expected, 60])


@pytest.mark.parametrize("version", ducklake_clients.VERSIONS)
def test_the_way_out_has_statistics_that_skip_files_and_lose_no_row(db, real, tmp_path, version):
    real("plain")
    copy(db, f"ducklake:{tmp_path}/out.ducklake")
    queries = [
        "SELECT count(*) FROM sales.orders WHERE id < 50",
        "SELECT count(*) FROM sales.orders WHERE id > 1000",
        "SELECT min(id), max(id) FROM sales.orders",
        "EXPLAIN ANALYZE SELECT sum(id) FROM sales.orders WHERE id > 1500",
    ]
    *answers, profile = ducklake_clients.run(version, tmp_path / "out.ducklake", *queries)
    assert answers == [[[50]], [[699]], [[0, 1699]]]
    assert "Total Files Read: 1" in profile[0][1]
    findings = "SELECT check_id FROM rocklake_verify(catalog := ?, files := 'data')"
    assert support.rows(db, findings, tmp_path / "out.ducklake") == []


@pytest.mark.parametrize("version", ducklake_clients.VERSIONS)
def test_bounds_that_are_not_known_do_not_narrow_to_the_next_insert(db, tmp_path, version):
    steps = [{"create_table": ["main", "t", [["id", "int64"]]]}, {"insert": ["t", 60]}]
    lake = support.use(db, support.lake("build", tmp_path / "lake", stdin=steps))
    keys = support.rows(db, "SELECT raw_key FROM rocklake_scan('file_column_stats/')")
    support.edit(lake / "catalog", {key["raw_key"]: None for key in keys})
    (lake / "data").rename(lake / "away")
    result = copy(db, f"ducklake:{tmp_path}/out.ducklake", files="none")
    (lake / "away").rename(lake / "data")
    assert "no statistics" in result["t"]["notes"][0]
    with copies.client(tmp_path, version) as stock:
        setup = attach(stock, "out.ducklake", "READ_ONLY false")
        assert stock.ask(setup, ["INSERT INTO t FROM range(1000, 1050)"]) == [[[50]]]
        queries = ["SELECT count(*) FROM t WHERE id < 50", "SELECT min(id), max(id) FROM t"]
        assert stock.ask(setup, queries) == [[[50]], [[0, 1049]]]


def test_what_rocklake_lost_is_listed_by_table(db, real, tmp_path, client):
    real("deletes")
    result = copy(db, f"ducklake:{tmp_path}/out.ducklake")
    assert result["inlined"]["verdict"] == "exact" and result["inlined"]["inlined_rows"] == 5
    assert result["del_file"]["verdict"] == "uncertain" and "delete_lost" in result["del_file"]["uncertain"][0]
    (rows,) = client.ask(attach(client, "out.ducklake"), ["FROM inlined ORDER BY id"])
    assert rows == [[1, "one"], [3, "three"], [4, "FOUR"], [5, None]]
    real("view")
    assert "1 view" in copy(db, f"ducklake:{tmp_path}/view.ducklake")[None]["lost"][0]
    assert len(copies.table_names(client, attach(client, "view.ducklake"))) == 4


def test_repairs_mend_the_copy_and_leave_the_source(db, real, tmp_path, client):
    lake = real("merged")
    before = support.tree(lake / "catalog")
    planned = copy(db, tmp_path / "mended", confirm=False, repairs=["compactions"])
    result = copy(db, tmp_path / "mended", repairs=["compactions"])
    for outcome in (planned, result):
        assert outcome["readings"]["repaired"][0].startswith("merge_inputs_live")
    copy(db, f"ducklake:{tmp_path}/out.ducklake", catalog=tmp_path / "mended", data_root=lake / "data")
    assert client.ask(attach(client, "out.ducklake"), ["SELECT count(*) FROM readings"]) == [[[502]]]
    assert support.tree(lake / "catalog") == before


@pytest.mark.parametrize("name", ["renamed", "partitioned", "merged", "deletes"])
def test_the_way_out_with_all_repairs_has_the_reference_rows_or_says_where_not(db, real, tmp_path, client, name):
    lake = real(name)
    before = support.tree(lake)
    as_it_is = copy(db, f"ducklake:{tmp_path}/as_it_is.ducklake")
    mended = copy(db, f"ducklake:{tmp_path}/mended.ducklake", repairs=["all"])
    assert support.tree(lake) == before and remarks(mended, "repaired")
    assert "ended_file_shared" not in str(remarks(mended, "uncertain"))
    for table, reference in support.truth(name)["reference"]["tables"].items():
        query, own = f"SELECT count(*) FROM {table}", table.split(".")[1]
        for result, file in ((as_it_is, "as_it_is.ducklake"), (mended, "mended.ducklake")):
            is_right = client.ask(attach(client, file), [query]) == [[[reference["rows"]]]]
            assert is_right or result.get(own, result[None])["verdict"] in ("uncertain", "incomplete"), (table, file)
        # These commits left no file.
        assert is_right or own in ("del_small", "del_whole", "twin1"), table


def test_a_fault_that_shows_only_in_rocklake_is_listed_on_the_way_out(db, real, tmp_path):
    real("restored")
    result = copy(db, f"ducklake:{tmp_path}/out.ducklake")
    assert result["orders"]["uncertain"][0].startswith("restore_incomplete")
    assert result["customers"]["verdict"] == "exact"


def test_a_lake_moves_through_every_backend_and_rocklake_with_its_history(db, new_lake, tmp_path, client):
    source = new_lake("duckdb")
    source.run(*HISTORY)
    expected = contents(client, attach(client, source.metadata))
    sqlite, postgres, last = (new_lake(backend, f"to_{backend}") for backend in ("sqlite", "postgres", "duckdb"))
    for backend in plain_lakes.BACKENDS:
        plain_lakes.load_scanner(db, backend)
    route = [source.catalog, sqlite.catalog, postgres.catalog, tmp_path / "rocklake", last.catalog]
    for here, there in zip(route, route[1:], strict=False):
        result = copy(db, there, catalog=here)
        assert remarks(result, "lost") == [] and "name_duplicate" not in str(result)
    for lake in (sqlite, postgres, last):
        assert contents(client, attach(client, lake.metadata)) == expected, lake.backend
    for lake in (sqlite, postgres, last):
        lake.options = source.options
        lake.run("INSERT INTO typed FROM typed", "INSERT INTO sales.orders SELECT range, 'south', 2 FROM range(50)")
        counts = "SELECT (SELECT count(*) FROM typed), (SELECT count(*) FROM sales.orders)"
        assert lake.run("CALL ducklake_flush_inlined_data('lake')", counts) == [(6, 99)]
    assert len(list(source.data.glob("sales/orders/region=south/*.parquet"))) == 3


def test_a_sample_of_sound_lakes_is_the_same_in_a_copy_and_through_rocklake(db, tmp_path, monkeypatch):
    plain_lakes.load_scanner(db, "sqlite")
    for directory, case in plain_lakes.unpack_samples("sound", tmp_path)[::45]:
        monkeypatch.chdir(directory)
        source = "sqlite:" * (case.get("metadata_format") == "sqlite") + "metadata.ducklake"
        copy(db, "ducklake:direct.ducklake", catalog=f"ducklake:{source}")
        losses = remarks(copy(db, "rocklake", catalog=f"ducklake:{source}"), "lost")
        copy(db, "ducklake:back.ducklake", catalog="rocklake")
        with copies.client(directory) as stock:
            expected = contents(stock, attach(stock, source))
            assert contents(stock, attach(stock, "direct.ducklake")) == expected, directory.name
            assert losses or contents(stock, attach(stock, "back.ducklake")) == expected, directory.name


def test_a_fault_of_the_source_is_listed_for_either_kind_of_copy(db, tmp_path, monkeypatch):
    plain_lakes.load_scanner(db, "sqlite")
    broken = 0
    for directory, case in plain_lakes.unpack_samples("broken", tmp_path):
        if directory.name not in ("merge_inputs_live", "file_id_null", "column_twice", "flush_race_doubles"):
            continue
        monkeypatch.chdir(directory)
        broken += 1
        for target in ("rocklake", "ducklake:copy.ducklake"):
            result = copy(db, target, catalog="metadata.ducklake")
            own = remarks({0: result[case["table"].split(".")[-1]]}, "lost", "uncertain")
            assert [remark for remark in own if "unservable" not in remark], (directory.name, target)
    assert broken == 4


def test_a_lake_of_format_0_3_is_read_as_after_ducklakes_own_migration(db, tmp_path, monkeypatch):
    directory = next(
        own for own, _ in plain_lakes.unpack_samples("broken", tmp_path) if own.name == "flush_lost_history"
    )
    monkeypatch.chdir(directory)
    copy(db, "ducklake:copy.ducklake", catalog="metadata.ducklake")
    with copies.client(directory) as stock:
        expected = contents(stock, attach(stock, "metadata.ducklake", "AUTOMATIC_MIGRATION true"))
        assert contents(stock, attach(stock, "copy.ducklake")) == expected
        assert copies.write_and_maintain(stock, attach(stock, "copy.ducklake", "READ_ONLY false"))[0] == []


def test_the_key_of_a_delete_file_is_listed_as_lost_in_rocklake(db, new_lake, tmp_path):
    lake = new_lake("duckdb", options="ENCRYPTED")
    lake.run("SET force_mbedtls_unsafe = true", "CREATE TABLE t AS FROM range(100)", "DELETE FROM t WHERE range < 50")
    ((key,),) = lake.edit("SELECT encryption_key FROM ducklake_delete_file")
    result = copy(db, tmp_path / "rocklake", catalog=lake.catalog)
    assert result["t"]["verdict"] == "incomplete" and "encrypted delete file" in result["t"]["lost"][0]
    assert key not in json.dumps(list(result.values()))


def test_a_value_larger_than_the_memory_of_the_writer_is_copied(db, new_lake, tmp_path, client):
    lake = new_lake("duckdb")
    lake.run("CREATE TABLE t (words VARCHAR[])", "INSERT INTO t VALUES (['x'])")
    lake.edit("UPDATE ducklake_inlined_data_1_1 SET words = [repeat('x', 30_000_000)]")
    copy(db, f"ducklake:{tmp_path}/out.ducklake", catalog=lake.catalog)
    assert client.ask(attach(client, "out.ducklake"), ["SELECT length(words[1]) FROM t"]) == [[[30_000_000]]]


def test_an_inlined_value_that_does_not_fit_is_listed_and_the_rest_is_copied(db, new_lake, tmp_path, client):
    lake = new_lake("sqlite")
    lake.run("CREATE TABLE t (id INT, day DATE)", "INSERT INTO t VALUES (1, '2020-01-01'), (2, '2020-01-02')")
    lake.edit("UPDATE ducklake_inlined_data_1_1 SET day = 'soon' WHERE id = 1")
    lake.use(db)
    assert "1 inlined value" in copy(db, f"ducklake:{tmp_path}/out.ducklake")["t"]["lost"][0]
    assert client.ask(attach(client, "out.ducklake"), ["FROM t ORDER BY id"]) == [[[1, None], [2, "2020-01-02"]]]


@pytest.mark.parametrize(
    ("name", "table", "rows", "new_key"),
    [
        ("plain", "sales.orders", 1700, None),
        ("plain", "sales.orders", 1700, support.KEY),
        ("encrypted", "sales.orders", 1700, None),
        ("maintained", "readings", 508, None),
    ],
    ids=["plain", "with a new key", "encrypted", "maintained"],
)
def test_the_real_server_serves_and_commits_to_a_backup(db, real, tmp_path, name, table, rows, new_key):
    lake = real(name)
    copy(db, tmp_path / "restored/catalog", target_encryption_key=new_key)
    shutil.copytree(lake / "data", tmp_path / "restored/data")
    for added in (30, 60):
        with rocklake_server.serve(tmp_path / "restored", new_key or support.key_of(name)) as server:
            server.run(f"INSERT INTO {table} FROM {table} LIMIT 30")
            assert server.value(f"SELECT count(*) FROM {table}") == rows + added


def test_the_real_server_serves_and_commits_to_a_migrated_lake(db, tmp_path, monkeypatch, client):
    rocklake_server.binary()
    monkeypatch.chdir(tmp_path)
    statements = ["CREATE SCHEMA s", "CREATE TABLE s.t AS SELECT range AS id FROM range(100)"]
    statements += ["ALTER TABLE s.t ADD COLUMN note VARCHAR", "INSERT INTO s.t SELECT range, 'x' FROM range(100, 150)"]
    statements += [
        "INSERT INTO s.t SELECT range, 'x' FROM range(150, 170)",
        "CALL ducklake_merge_adjacent_files('lake')",
    ]
    statements += ["CREATE TABLE u AS FROM range(20)", "ALTER TABLE u RENAME TO renamed"]
    assert judge.FAILED not in client.ask(attach(client, "lake.ducklake", "DATA_PATH 'data/'"), statements)
    assert remarks(copy(db, "catalog", catalog="lake.ducklake"), "lost", "uncertain") == []
    with rocklake_server.serve(tmp_path) as server:
        counts = ["SELECT count(*) FROM s.t WHERE id < 120", "SELECT count(*) FROM s.t WHERE note IS NULL"]
        assert server.run(*counts, "SELECT count(*) FROM renamed") == [[[120]], [[100]], [[20]]]
        server.run("INSERT INTO s.t SELECT range, 'y' FROM range(30)", "CREATE TABLE later AS FROM range(40)")
        assert server.run("SELECT count(*) FROM s.t", "SELECT count(*) FROM later") == [[[200]], [[40]]]
    copy(db, "ducklake:back.ducklake", catalog="catalog", data_root="data")
    counts = ["SELECT count(*) FROM s.t AT (VERSION => 4)", "SELECT count(*) FROM s.t"]
    assert client.ask(attach(client, "back.ducklake"), counts) == [[[150]], [[200]]]


def test_flushed_and_rewritten_files_are_all_served_after_a_migration(db, tmp_path, monkeypatch, client):
    monkeypatch.chdir(tmp_path)
    statements = ["CREATE TABLE t AS SELECT range AS id FROM range(50)", "INSERT INTO t FROM range(50, 150)"]
    statements += ["DELETE FROM t WHERE id >= 100", "INSERT INTO t VALUES (500)", copies.MAINTENANCE[0]]
    statements += ["UPDATE t SET id = 501 WHERE id = 500", "INSERT INTO t VALUES (502)", copies.MAINTENANCE[0]]
    statements += ["CALL ducklake_rewrite_data_files('lake', delete_threshold => 0)", copies.scan("t")]
    *_, right = client.ask(attach(client, "lake.ducklake", "DATA_PATH 'data/'"), statements)
    assert remarks(copy(db, "catalog", catalog="lake.ducklake"), "lost", "uncertain") == []
    with rocklake_server.serve(tmp_path) as server:
        assert server.run(copies.scan("t")) == [right] and right[0][0] == 102


UNSERVABLE = {
    "P0 inlined_deletes_ignored": ["CREATE TABLE t AS FROM range(100)", "DELETE FROM t WHERE range = 7"],
    "P0 name_mapping_unservable": [
        "CREATE TABLE t AS FROM range(100)",
        "COPY (FROM range(5)) TO 'data/added.parquet'",
        "CALL ducklake_add_data_files('lake', 't', 'data/added.parquet')",
    ],
    "P0 inlined_values_misread": [
        "CREATE TABLE t (record STRUCT(a INT))",
        "ALTER TABLE t ADD COLUMN record.b INT",
        "INSERT INTO t VALUES ({'a': 1, 'b': 2})",
        "CREATE TABLE later (id INT)",
    ],
}


@pytest.mark.parametrize("finding", UNSERVABLE)
def test_a_migration_lists_what_the_real_server_will_get_wrong(db, tmp_path, monkeypatch, client, finding):
    monkeypatch.chdir(tmp_path)
    scan = copies.scan("t")
    *_, right = client.ask(attach(client, "lake.ducklake", "DATA_PATH 'data/'"), [*UNSERVABLE[finding], scan])
    result = copy(db, "catalog", catalog="lake.ducklake")
    assert [remark.split(":")[0] for remark in result["t"]["uncertain"]] == [finding.split()[1]]
    with rocklake_server.serve(tmp_path) as server, copies.client(tmp_path, "1.5.3") as served:
        one, answer = served.ask(judge.attach_server(server), ["SELECT 1", scan])
    assert one == [[1]] and answer != right != judge.FAILED


@pytest.mark.parametrize("target", ["backup", "ducklake:new/out.ducklake"])
def test_nothing_is_written_without_confirm_or_under_explain(db, healthy, tmp_path, monkeypatch, target):
    monkeypatch.chdir(tmp_path)
    before = support.tree(tmp_path)
    planned = copy(db, target, confirm=False)
    for prefix in ("EXPLAIN", "DESCRIBE", "PREPARE later AS"):
        db.execute(f"{prefix} FROM rocklake_copy('{target}', confirm := true)")
    stale = "CALL rocklake_copy(?, confirm := true, plan_id := 'abc')"
    assert "rocklake: refused: the plan is no longer" in support.failure(db, stale, target)
    assert support.tree(tmp_path) == before
    written = copy(db, target, plan_id=planned[None]["plan_id"])
    assert (planned["orders"]["status"], written["orders"]["status"]) == ("planned", "written")
    assert planned["orders"]["data_files"] == written["orders"]["data_files"] > 0


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("healthy/data", "refused: the target"),
        ("healthy/catalog/backup", "inside the source"),
        ("taken", "is a file"),
        ("ducklake:taken", "is not empty"),
        ("ducklake:logged", "logged.wal exists"),
        ("out.ducklake", "looks like a database file"),
        ("ducklake:mysql:db=x", "unsupported_format"),
        ("ducklake:s3://bucket/out.ducklake", "not on a local disk"),
        ("host=db password=hunter2", "looks like a connection string"),
    ],
)
def test_a_bad_target_is_refused_and_nothing_changes(db, healthy, tmp_path, monkeypatch, target, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken").touch()
    (tmp_path / "logged.wal").touch()
    before = support.tree(tmp_path)
    failure = support.failure(db, "CALL rocklake_copy(?, confirm := true)", target)
    assert message in failure and "hunter2" not in failure
    assert support.tree(tmp_path) == before


def test_a_postgres_schema_that_holds_a_lake_is_refused_and_another_is_not(db, healthy, new_lake):
    lake = new_lake("postgres")
    lake.run("CREATE TABLE mine AS FROM range(3)")
    plain_lakes.load_scanner(db, "postgres")
    failure = support.failure(db, "CALL rocklake_copy(?, confirm := true)", lake.catalog)
    assert "already has DuckLake's tables" in failure and "s3cret" not in failure
    copy(db, lake.catalog, target_metadata_schema="second")
    assert lake.run("SELECT count(*) FROM mine") == [(3,)]
    assert lake.edit("SELECT max(snapshot_id) FROM second.ducklake_snapshot") == [(16,)]


def test_a_target_outside_the_allowed_directories_is_refused(db, healthy, tmp_path):
    db.execute(f"SET allowed_directories = [{support.literal(healthy)}]; SET enable_external_access = false")
    for target in (tmp_path / "backup", f"ducklake:{tmp_path}/out.ducklake"):
        assert "allowed_directories" in support.failure(db, "CALL rocklake_copy(?, confirm := true)", target)
    assert os.listdir(tmp_path) == ["healthy"]


@pytest.mark.parametrize("target", ["out/backup", "ducklake:out/lake.ducklake"])
def test_a_copy_that_fails_leaves_no_file(db, tmp_path, monkeypatch, target):
    monkeypatch.chdir(tmp_path)
    support.use(
        db, support.lake("generate", tmp_path / "lake", "--tables", "20", "--files", "2000", "--snapshots", "200")
    )
    largest = max((tmp_path / "lake/catalog/compacted").iterdir(), key=lambda path: path.stat().st_size)
    damaged = bytearray(largest.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    largest.write_bytes(damaged)
    assert "rocklake: damaged:" in support.failure(db, "CALL rocklake_copy(?, confirm := true)", target)
    assert (tmp_path / "out").is_dir() and [path for path in (tmp_path / "out").rglob("*") if path.is_file()] == []


def test_a_backup_that_fails_removes_the_objects_that_were_on_their_way(db, bucket, tmp_path):
    flags = ["--tables", "20", "--files", "2000", "--snapshots", "200"]
    support.use(db, support.lake("generate", tmp_path / "lake", *flags))
    uploads, landed = itertools.count(), threading.Event()

    def refuse_the_second_while_the_first_is_slow(request):
        if request.method != "PUT" or ".sst" not in request.target:
            return None
        number = next(uploads)
        if number == 0:
            time.sleep(1)
            reply = bucket.proxy.forward(request)
            landed.set()
            return reply
        return s3.error(403, "AccessDenied") if number == 1 else None

    bucket.proxy.intercept = refuse_the_second_while_the_first_is_slow
    sql = f"CALL rocklake_copy(?, target_storage_options := {s3.as_map(bucket.options)}, confirm := true)"
    assert "denied" in support.failure(db, sql, bucket.url("backup"))
    assert landed.wait(60)
    assert bucket.etags() == {}


def test_a_copy_that_is_killed_does_not_look_whole(db, tmp_path):
    flags = ["--tables", "100", "--files", "10000", "--snapshots", "1000", "--statistics"]
    lake, backup = support.lake("generate", tmp_path / "lake", *flags), tmp_path / "backup"
    sql = f"CALL rocklake_copy({support.literal(backup)}, catalog := {support.literal(lake)}, confirm := true"
    # With a new key, the rows are written one batch after another.
    sql += f", target_encryption_key := '{support.KEY}')"
    program = f"import support; support.connect().execute({sql!r})"
    with subprocess.Popen([sys.executable, "-c", program], cwd=os.path.dirname(__file__)) as process:
        while len(list(backup.glob("wal/*.sst"))) < 4:
            assert process.poll() is None
        process.kill()
    findings = support.rows(
        db, "SELECT check_id FROM rocklake_verify(catalog := ?, encryption_key := ?)", backup, support.KEY
    )
    assert {"check_id": "format_version_unsupported"} in findings
    assert "was killed" in support.failure(db, sql)
