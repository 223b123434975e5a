"""The rocklake-doctor command, installed from its wheel: RockLake's flags, its JSON and each of its exit codes."""

import functools
import json
import os
import pty
import re
import shlex
import signal
import subprocess

import pytest
import s3
import support
from support import ROOT, rows, tree

pytest_plugins = ["s3"]


@pytest.fixture
def run(program, tmp_path):
    """Runs a command line, whose exit code must be `exits`."""

    def run(line, lake=None, exits=0, **variables):
        flags = ["--catalog", lake / "catalog", "--data-root", lake / "data"] if lake else []
        environment = {**os.environ, "COLUMNS": "80", **variables}
        command = [program, *shlex.split(line), *flags]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert (done.returncode, "Traceback" in done.stderr) == (exits, False), done.stdout + done.stderr
        return done

    return run


def on_s3(bucket):
    options = " ".join(f"--storage-option {name}={value}" for name, value in s3.CREDENTIALS.items())
    return f"-c {bucket.url('lake/catalog')} --s3-endpoint {bucket.proxy.endpoint} --s3-path-style {options}"


def test_every_documented_command_runs_and_changes_nothing_unless_told(run, demo):
    lines = re.findall(r"^\| `([a-z][^`]*)`", (ROOT / "docs/rocklake-cli.md").read_text(), re.MULTILINE)
    readers = [line for line in lines if not re.search("--(apply|confirm|output)|undo", line)]
    assert len(readers) > 15
    before = tree(demo)
    for line in readers:
        finds_errors = re.search("verify|diagnose|freshness", line)
        assert run(line, demo, exits=1 if finds_errors else 0).stdout
    assert tree(demo) == before


def test_json_has_rocklakes_members(run, db, demo):
    signs = json.loads(run("inspect --format json", ROCKLAKE_CATALOG=str(demo / "catalog")).stdout)
    assert (signs["latest_snapshot"], signs["counts"]["tables"], signs["writer_fenced"]) == (34, 3, False)
    assert re.fullmatch(r"[\d-]+T[\d:.]+Z", signs["last_snapshot"]["time"])
    assert json.loads(run("inspect --skip-counts --json", demo).stdout)["counts"] is None
    report = json.loads(run("verify --format JSON --skip-checks serving", demo, exits=1).stdout)
    found = [finding["fingerprint"] for finding in report["errors"] + report["warnings"]]
    assert found == [finding["fingerprint"] for finding in rows(db, "FROM rocklake_verify()")]
    assert json.loads(run("diagnose --json", demo, exits=1).stdout)["overall_status"] == "critical"


def test_text_fits_the_terminal_and_its_next_command_can_be_pasted(run, demo):
    printed = run("diagnose", demo, exits=1).stdout
    assert max(len(line) for line in printed.splitlines() if str(demo) not in line) <= 80
    assert "P0 insert_lost in sales.orders" in printed
    plan = run(re.search(r"rocklake-doctor (repair .*)", printed)[1]).stdout
    assert "Risk:" in plan and "Nothing was changed" in plan


def test_0_for_a_sound_lake_and_1_for_errors(run, healthy, demo):
    assert "No findings." in run("verify --skip-checks serving", healthy).stdout
    run("diagnose --checks counter_behind", demo, exits=1)
    run("diagnose --checks file_orphaned", demo)
    run("diagnose --checks file_orphaned --fail-on p2", demo, exits=1)
    assert "went unchecked" in run(f"verify data-files -c {healthy}", exits=1).stderr


@pytest.mark.parametrize(
    "line", ["inspect", "repair -c . --dry-run --apply", "diagnose -c . --checks typo", "restore t -c . --at-time soon"]
)
def test_2_for_a_bad_argument(run, line):
    assert run(line, exits=2).stdout == ""


def test_a_memory_limit_and_a_temp_directory_reach_the_call(run, demo, tmp_path):
    expected = run("verify", demo, exits=1).stdout
    assert run("verify --memory-limit 16mb --temp-directory spills/", demo, exits=1).stdout == expected
    lake = support.lake("generate", tmp_path / "large", "--tables", "3", "--files", "60000", "--snapshots", "100")
    (tmp_path / "file").touch()
    refused = run(f"diagnose -c {lake / 'catalog'} --memory-limit 8MB --temp-directory file/below", exits=1)
    assert "cannot spill to" in refused.stderr
    assert "memory" in run("diagnose --memory-limit plenty", demo, exits=2).stderr.lower()


def test_3_without_a_catalog_and_2_from_verify(run):
    assert "no_catalog" in run("diagnose -c nowhere", exits=3).stderr
    run("verify -c nowhere", exits=2)


def test_4_for_wrong_credentials_and_5_for_a_store_that_is_down(run, bucket, healthy):
    bucket.upload(healthy)
    run(f"inspect {on_s3(bucket)}")
    bucket.proxy.intercept = lambda request: s3.error(403, "AccessDenied", s3.SECRET_KEY)
    assert s3.SECRET_KEY not in run(f"inspect {on_s3(bucket)}", exits=4).stderr
    run(f"verify {on_s3(bucket)}", exits=2)
    bucket.proxy.intercept = lambda request: s3.error(404, "NoSuchBucket")
    run(f"inspect {on_s3(bucket)}", exits=5)


def test_6_for_another_format_and_3_from_verify(run, tmp_path):
    support.edit(tmp_path / "foreign", {b"key": b"value"})
    run("repair -c foreign", exits=6)
    run("verify -c foreign", exits=3)


def test_7_while_a_writer_holds_the_catalog(run, new_lake):
    lake = new_lake("duckdb")
    with lake.client():
        run(f"diagnose -c {lake.catalog}", exits=7)
    run(f"diagnose -c {lake.catalog}")


def test_a_repair_can_be_applied_and_taken_back(run, demo):
    plan_id = json.loads(run("repair --only counters --json", demo).stdout)[0]["plan_id"]
    applied = run(f"repair --only counters --apply --plan-id {plan_id}", demo).stdout
    run("verify --checks counter_behind", demo)
    run(re.search(r"rocklake-doctor (undo \S+)", applied)[1] + " --confirm", demo)
    run("verify --checks counter_behind", demo, exits=1)


def test_a_dropped_table_is_restored_and_the_lake_copied(run, new_lake, tmp_path):
    lake = new_lake("duckdb")
    lake.run("CREATE TABLE t AS FROM range(100)", "DROP TABLE t")
    run(f"restore T --at-snapshot 1 --as back -c {lake.catalog} --confirm")
    assert lake.run("SELECT count(*) FROM back") == [(100,)]
    assert "Nothing was changed" in run(f"copy ducklake:copy.ducklake -c {lake.catalog}").stdout
    assert not (tmp_path / "copy.ducklake").exists()
    assert "exact main.back" in run(f"copy ducklake:copy.ducklake -c {lake.catalog} --confirm").stdout


def test_a_baseline_makes_the_gate_green_until_something_new_breaks(run, demo, tmp_path):
    run("baseline -o known.json", demo)
    (tmp_path / "piped.json").write_text(run("baseline", demo).stdout)
    assert "(known)" in run("verify --baseline known.json", demo).stdout
    for file in (demo / "data").rglob("customers/*.parquet"):
        file.unlink()
    run("diagnose --baseline piped.json", demo, exits=1)


def test_slow_work_shows_a_bar_on_a_terminal_and_ctrl_c_stops_it(program, bucket, healthy):
    bucket.upload(healthy).proxy.intercept = bucket.proxy.stall
    terminal, device = pty.openpty()
    command = [program, "verify", *shlex.split(on_s3(bucket))]
    # A suite that a script starts in the background would hand on an ignored SIGINT.
    heed_ctrl_c = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stderr=device, preexec_fn=heed_ctrl_c) as process:
        os.close(device)
        shown = b""
        while b"MiB read" not in shown:
            shown += os.read(terminal, 1000)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    os.close(terminal)
    assert re.search(rb"\[-*#-*\] rocklake_verify_report", shown)
