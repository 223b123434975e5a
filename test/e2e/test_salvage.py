"""rocklake_copy(salvage := true) gives the catalog back where its rows survive, and else names the tables in doubt."""

import shutil

import pytest
import server_lakes
import stock_ducklake
import support
from rocklake_server import serve
from salvage_judge import Judge, cases, collect_garbage, flipped, lake_called
from support import failure, row, rows

EXACT_OR_NAMED = {"identical", "identical but doubted", "same rows", "same rows but doubted", "named"}
SALVAGE = "FROM rocklake_copy(?, salvage := true, confirm := true, repairs := ?)"


def doubted(report):
    """The tables that the salvage itself has doubts about. None is the lake."""
    return {each["table_name"] for each in report if any(own.startswith("salvage:") for own in each["uncertain"])}


def wal_file_with(db, lake, key):
    """The WAL file that first wrote the row."""
    (raw_key,) = row(db, "SELECT raw_key FROM rocklake_get(?)", key).values()
    versions = rows(db, "SELECT object FROM slatedb_get(?, key := ?, all_versions := true)", lake / "catalog", raw_key)
    return lake / versions[-1]["object"]


@pytest.mark.parametrize(
    ("name", "step", "outcomes"),
    [
        ("maintained", 7, {"identical"}),
        ("maintained+collected", 2, EXACT_OR_NAMED),
        ("inlined", 5, EXACT_OR_NAMED),
        ("shared/encrypted", 19, EXACT_OR_NAMED),
    ],
)
def test_a_sample_of_faults_is_salvaged_exactly_or_named(db, tmp_path, name, step, outcomes):
    lake = lake_called(db, name, tmp_path)
    judge = Judge(db, lake, support.key_of(lake.name))
    # Nothing shows that the last WAL file ever was.
    unseen = f"wal/{max(judge.catalog.glob('wal/*')).name} removed"
    sample = [case for case in list(cases(judge.catalog))[::step] if case[0] != unseen]
    found = {label: judge.outcome(changes) for label, changes in sample}
    assert {label: outcome for label, outcome in found.items() if outcome not in outcomes} == {}
    assert "identical" in found.values()


@pytest.mark.parametrize("name", ["sound", "maintained", "maintained+collected", "shared/encrypted"])
def test_without_any_manifest_every_key_comes_back(db, tmp_path, name):
    lake = lake_called(db, name, tmp_path)
    judge = Judge(db, lake, support.key_of(lake.name))
    assert judge.outcome(dict.fromkeys(judge.catalog.glob("manifest/*"))) == "identical"


def test_a_lost_sorted_run_is_made_again_from_its_inputs(db, tmp_path):
    judge = Judge(db, collect_garbage(db, support.unpack("maintained", tmp_path)))
    run = row(db, "FROM slatedb_objects(?) WHERE level = 'sorted_run'", judge.catalog)["path"]
    assert judge.outcome({judge.catalog / run: None}) == "identical"


def test_a_key_whose_tombstone_is_gone_does_not_come_back(db, tmp_path):
    lake = support.use(db, server_lakes.copy("sound", tmp_path))
    catalog, key = lake / "catalog", rows(db, "SELECT raw_key FROM rocklake_scan('data_file/')")[0]["raw_key"]
    support.edit(catalog, {key: None})
    judge = Judge(db, lake)
    holder = row(
        db, "FROM slatedb_objects(?) WHERE kind = 'wal' AND first_key = last_key AND last_key = ?", catalog, key
    )
    assert judge.outcome({lake / holder["path"]: None, max(catalog.glob("manifest/*")): b""}) == "identical"


def test_a_bad_block_puts_only_the_tables_in_it_in_doubt(db, tmp_path):
    lake = support.lake("generate", tmp_path / "lake", "--tables", "20", "--files", "2000", "--snapshots", "300")
    support.use(db, lake, data=False)
    for unused in rows(db, "FROM slatedb_objects(?) WHERE NOT in_use", lake / "catalog"):
        (lake / unused["path"]).unlink()
    files = "SELECT table_id, count(*) FROM rocklake_table('data_file', catalog := ?) GROUP BY ALL"
    before = set(db.execute(files, [str(lake)]).fetchall())
    sst = max(lake.glob("catalog/compacted/*"), key=lambda path: path.stat().st_size)
    content = sst.read_bytes()
    paths = db.execute("SELECT path FROM rocklake_table('data_file') ORDER BY table_id OFFSET 1000").fetchall()
    sst.write_bytes(flipped(content, next(content.index(own.encode()) for (own,) in paths if own.encode() in content)))
    report = rows(db, SALVAGE, tmp_path / "copy", None)
    hurt = {table_id for table_id, _ in before - set(db.execute(files, [str(tmp_path / "copy")]).fetchall())}
    names = {each["table_name"] for each in report if each["table_id"] in hurt}
    assert names and names <= doubted(report) and len(doubted(report)) <= len(names) + 3


def test_a_lost_commit_spares_the_tables_that_were_created_after_it(db, tmp_path):
    lake = support.use(db, server_lakes.copy("sound", tmp_path))
    (created,) = row(db, "SELECT begin_snapshot FROM rocklake_table('table') WHERE table_name = 'ships'").values()
    wal_file_with(db, lake, f"snapshot/{created}").unlink()
    for confirm in (False, True):
        report = rows(db, "FROM rocklake_copy(?, salvage := true, confirm := ?)", tmp_path / "copy", confirm)
        assert "draft" in [each["table_name"] for each in report] and "draft" not in doubted(report)
        assert f"snapshot {created} is partly lost" in str(report[0]["uncertain"])


@pytest.mark.parametrize("lost", [1, 2], ids=["in the middle", "the last"])
def test_the_advice_of_a_storage_finding_brings_a_lost_insert_back(db, tmp_path, lost):
    with serve(tmp_path) as server:
        server.run("CREATE TABLE t (id INT)", *(f"INSERT INTO t FROM range({n}00, {n + 1}00)" for n in range(1, 4)))
    support.use(db, tmp_path)
    file = rows(db, "FROM rocklake_table('data_file') ORDER BY begin_snapshot")[lost]
    wal_file_with(db, tmp_path, f"snapshot/{file['begin_snapshot']}").write_bytes(b"")
    advice = row(db, "FROM rocklake_verify(checks := 'wal_file_corrupt')")["advice"]
    saved = tmp_path / "saved"
    report = rows(db, advice[advice.index("CALL") :].rstrip(".").replace("<an empty place>", str(saved / "catalog")))
    assert doubted(report) == {None, "t"}
    shutil.copytree(tmp_path / "data", saved / "data")
    with serve(saved) as server:
        assert server.run("SELECT count(DISTINCT id), count(id) FROM t") == [[[300, 300]]]
        server.run("INSERT INTO t VALUES (1)")


def test_a_catalog_without_manifests_is_salvaged_into_a_ducklake(db, tmp_path):
    lake = support.use(db, server_lakes.copy("sound", tmp_path))
    before = db.execute("FROM rocklake_doctor.read('ships') ORDER BY ALL").fetchall()
    shutil.rmtree(lake / "catalog/manifest")
    target = tmp_path / "saved.ducklake"
    assert "salvage := true" in failure(db, "FROM rocklake_copy(?)", f"ducklake:{target}")
    report = rows(db, SALVAGE, f"ducklake:{target}", None)
    assert {each["verdict"] for each in report} == {"exact"}
    with stock_ducklake.attach(target) as stock:
        assert stock.execute("FROM lake.harbour.ships ORDER BY ALL").fetchall() == before


def test_a_catalog_that_is_locked_out_is_salvaged_with_its_key(db, tmp_path):
    lake = support.use(db, support.unpack("locked_out", tmp_path), key=support.KEY)
    assert doubted(rows(db, SALVAGE, tmp_path / "copy", None)) == set()
    assert rows(db, "FROM slatedb_verify(?, encryption_key := ?)", tmp_path / "copy", support.KEY) == []
    shutil.rmtree(lake / "catalog/manifest")
    for key in (None, "ab" * 32):
        support.use(db, lake, key=key)
        assert "rocklake: encrypted" in failure(db, SALVAGE, tmp_path / "other", None)


def test_with_no_row_left_the_error_points_to_a_rebuild(db, tmp_path):
    lake = server_lakes.copy("sound", tmp_path)
    for file in lake.glob("catalog/wal/*"):
        file.write_bytes(b"rubbish")
    support.use(db, lake)
    assert "rocklake_rebuild" in failure(db, SALVAGE, tmp_path / "copy", None)
    assert not (tmp_path / "copy").exists()


def test_only_a_baseline_shows_that_the_last_wal_file_was_removed(db, tmp_path):
    lake = support.use(db, server_lakes.copy("sound", tmp_path))
    baseline = row(db, "FROM rocklake_baseline()")["baseline"]
    max(lake.glob("catalog/wal/*")).unlink()
    assert doubted(rows(db, SALVAGE, tmp_path / "copy", None)) == set()
    findings = rows(db, "FROM rocklake_verify(baseline := ?)", baseline)
    assert "catalog_rolled_back" in [each["check_id"] for each in findings]


def test_a_manifest_that_misdescribes_a_lost_sst_hides_no_rows(db, tmp_path):
    judge = Judge(db, support.unpack("maintained", tmp_path))
    run = row(db, "FROM slatedb_objects(?) WHERE level = 'sorted_run'", judge.catalog)
    newest = max(judge.catalog.glob("manifest/*"))
    content = newest.read_bytes()
    # The lost file then seems to start after every snapshot. Another file has the same first key.
    for place in (content.index(run["first_key"]), content.rindex(run["first_key"])):
        assert judge.outcome({judge.catalog / run["path"]: None, newest: flipped(content, place + 3)}) == "identical"
