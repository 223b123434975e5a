"""`all` without a server: its plan, what it reports, and that its files and rows are written all or nothing."""

import shutil
import subprocess

import ducklake_clients
import pytest
import s3
from support import edit, failure, lake, row, rows, shell_command, tree, use

pytest_plugins = ["s3"]

PLAN = "FROM rocklake_repair(repairs := ['all'])"
ALL = "FROM rocklake_repair(repairs := ['all'], confirm := true)"
TABLE = [{"create_table": ["main", "t", [["id", "int64"]]]}, {"insert": ["t", 100]}]
# The rename must be mended before the rest, so this takes two rounds.
LOSSES = [*TABLE, {"lose_delete": ["t", 10]}, {"lose_insert": ["t", 40]}, {"rename_like_rocklake": ["t", "u"]}]
RIGHT = [[[130, 10, 139]]]
STORED = "SELECT raw_key, raw_value FROM rocklake_scan('', reveal_secrets := true) WHERE key NOT LIKE 'system/audit/%'"


@pytest.fixture
def losses(db, tmp_path):
    return use(db, lake("build", tmp_path / "lake", stdin=LOSSES), serving=True)


def read_by_ducklake(directory):
    metadata = ducklake_clients.copy_with_statistics(directory)
    answer = ducklake_clients.run("1.5.5", metadata, "SELECT count(id), min(id), max(id) FROM u")
    metadata.unlink()
    return answer


def test_the_plan_writes_nothing_and_is_applied_as_one_repair_that_undo_takes_back(db, losses):
    before, files = rows(db, STORED), tree(losses)
    plan = rows(db, PLAN)
    assert tree(losses) == files and {step["status"] for step in plan} == {"proposed"}
    call = "FROM rocklake_repair(repairs := 'ALL', confirm := true, plan_id := ?)"
    applied = rows(db, call, plan[0]["plan_id"])
    assert [step["key"] for step in applied] == [step["key"] for step in plan]
    assert len({step["key"] for step in plan}) == len(plan) and len(rows(db, "FROM rocklake_audit()")) == 1
    assert read_by_ducklake(losses) == RIGHT

    rows(db, "FROM rocklake_undo_repair(?, confirm := true)", applied[0]["repair_id"])
    assert rows(db, STORED) == before
    # The file that it wrote is still there, and is taken for no commit's.
    assert rows(db, PLAN)[0]["plan_id"] == plan[0]["plan_id"]


def test_a_mended_fault_fails_no_gate_unless_its_snapshot_is_asked_for(db, losses):
    steps = rows(db, ALL)
    assert steps[0]["errors_before"] > steps[0]["errors_after"] == 0
    assert row(db, "FROM rocklake_diagnose(fail_on := 'P1', files := 'data')")["overall_status"] == "ok"
    assert rows(db, "FROM rocklake_verify(checks := ['delete_lost'], fail_on := 'P2')")
    mended = row(db, "FROM rocklake_verify(checks := ['delete_lost'])")
    assert mended["priority"] == "P2" and "a repair has mended this" in mended["advice"]
    past = "FROM rocklake_verify(at_snapshot := ?, fail_on := 'P1')"
    assert "check_failed" in failure(db, past, mended["first_snapshot"])


def test_a_check_id_mends_only_its_own_findings(db, tmp_path):
    use(db, lake("build", tmp_path, stdin=LOSSES[:-1]))
    steps = rows(db, "FROM rocklake_repair(repairs := ['insert_lost'])")
    assert {step["check_id"] for step in steps if step["status"] == "proposed"} == {"insert_lost"}
    assert "is no repair group" in failure(db, "FROM rocklake_repair(repairs := ['insert_lots'])")


def test_advice_asks_for_data_root_only_if_it_was_not_passed(db, tmp_path):
    directory = use(db, lake("build", tmp_path, stdin=[*TABLE, {"lose_insert": ["t", 40]}]))
    advice = "SELECT advice FROM rocklake_verify(checks := ['insert_lost'], files := ?)"
    assert "lost_commits" in row(db, advice, None)["advice"]
    assert "files is 'none'" in row(db, advice, "none")["advice"]
    (directory / row(db, "FROM rocklake_verify(checks := ['insert_lost'])")["path"]).unlink()
    assert "insert the rows again" in row(db, advice, None)["advice"]
    use(db, directory, data=False)
    assert "Pass data_root" in row(db, advice, None)["advice"]


def test_a_data_file_that_does_not_decode_is_not_rewritten_and_stops_no_other_fix(db, tmp_path):
    directory = use(db, lake("build", tmp_path, stdin=LOSSES[:-1]))
    path = directory / row(db, "FROM rocklake_files() WHERE status = 'ok'")["path"]
    path.write_bytes(b"PAR1" + b"\xff" * 20 + path.read_bytes()[24:])
    steps = rows(db, ALL)
    (refused,) = [step for step in steps if step["check_id"] == "delete_lost"]
    assert refused["status"] == "manual" and path.name in refused["advice"]
    assert {step["status"] for step in steps if step["check_id"] == "insert_lost"} == {"applied"}


def test_a_file_that_only_its_index_entry_serves_keeps_its_bounds_and_gets_its_row_back(db, tmp_path):
    directory = use(db, lake("build", tmp_path, stdin=[*TABLE, {"insert": ["t", 40]}]))
    last = "FROM rocklake_scan('data_file/', reveal_secrets := true) ORDER BY key DESC LIMIT 1"
    removed = row(db, last)
    edit(directory / "catalog", {removed["raw_key"]: None})
    assert {step["status"] for step in rows(db, "FROM rocklake_repair(repairs := 'statistics')")} == {"manual"}
    assert rows(db, ALL)[0]["errors_after"] == 0
    assert row(db, last)["raw_value"] == removed["raw_value"]


def test_statistics_are_not_taken_from_the_footer_of_a_damaged_file(db, tmp_path):
    directory = use(db, lake("build", tmp_path, stdin=TABLE))
    path = directory / row(db, "FROM rocklake_files() WHERE status = 'ok'")["path"]
    path.write_bytes(b"PAR1" + b"\xff" * 20 + path.read_bytes()[24:])
    steps = rows(db, "FROM rocklake_repair(repairs := 'all', files := 'data') WHERE action = 'rebuild_statistics'")
    assert [(step["status"], "is damaged" in step["advice"]) for step in steps] == [("manual", True)]


def test_a_file_cannot_be_both_registered_and_retired_or_come_from_elsewhere(db, tmp_path):
    use(db, lake("build", tmp_path / "lake", stdin=[*TABLE, {"lose_insert": ["t", 40]}]))
    path = row(db, "FROM rocklake_verify(checks := ['insert_lost'])")["path"]
    both = "FROM rocklake_repair(register_files := [?], retire_files := [?])"
    assert "register_files names too" in failure(db, both, path, path)
    outside = shutil.copy(path, tmp_path)
    assert "not one file under the data root" in failure(db, "FROM rocklake_repair(register_files := [?])", outside)


def test_kill_9_at_each_new_object_leaves_all_or_nothing(db, losses, tmp_path):
    before, objects = rows(db, STORED), len(list(losses.rglob("*.*")))
    copies = {shutil.copytree(losses, tmp_path / str(added)): added for added in range(1, 8)}
    call = "FROM rocklake_repair(catalog := '{0}/catalog', data_root := '{0}/data', repairs := 'all', confirm := true)"
    running = {subprocess.Popen(shell_command(call.format(copy)), stdout=subprocess.DEVNULL): copy for copy in copies}
    while running := {process: copy for process, copy in running.items() if process.poll() is None}:
        for process, copy in running.items():
            if len(list(copy.rglob("*.*"))) >= objects + copies[copy]:
                process.kill()
    for copy in copies:
        use(db, copy)
        if not rows(db, "FROM rocklake_audit()"):
            assert rows(db, STORED) == before
            rows(db, ALL)
        assert read_by_ducklake(copy) == RIGHT


def test_a_data_root_that_refuses_writes_leaves_the_catalog_and_its_server_alone(db, losses, bucket, tmp_path):
    bucket.upload(losses).use(db)
    before = bucket.etags()
    bucket.proxy.intercept = lambda request: s3.error(403, "AccessDenied") if request.writes else None
    message = failure(db, ALL)
    assert "No row was changed" in message and "fenced" not in message and bucket.etags() == before
    bucket.proxy.intercept = lambda request: None
    rows(db, ALL)
    assert read_by_ducklake(bucket.download(tmp_path / "downloaded")) == RIGHT
