"""Runs each section of docs/cookbook.md as written."""

import inspect
import os
import re
import shutil
import subprocess
import sys

import installed
import plain_lakes
import pytest
import rocklake_server
import support
from prometheus_client.parser import text_string_to_metric_families

PREAMBLE, *SECTIONS = (support.ROOT / "docs/cookbook.md").read_text().split("\n## ")
BLOCK = re.compile(r"```\w+\n(.*?)```", re.DOTALL)
RECIPES = {section.partition("\n")[0]: BLOCK.findall(section) for section in SECTIONS}


@pytest.fixture
def cook(db, demo, monkeypatch):
    """Runs a section's SQL blocks in a lake's directory, and returns the rows of each."""

    def run(title, lake=demo):
        monkeypatch.chdir(lake)
        db.execute(BLOCK.search(PREAMBLE)[1])
        return [support.rows(db, block) for block in RECIPES[title]]

    return run


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    directory = tmp_path_factory.mktemp("home")
    installed.make("install", HOME=directory)
    return directory


@pytest.fixture
def run_script(home, program, tmp_path):
    def run(title, lake, block=0):
        script = RECIPES[title][block]
        environment = installed.environment(home, ROCKLAKE_CATALOG=lake / "catalog", ROCKLAKE_DATA_ROOT=lake / "data")
        server = os.path.dirname(os.environ.get("ROCKLAKE_BIN", program))
        environment["PATH"] = os.pathsep.join([str(program.parent), server, environment["PATH"]])
        return subprocess.run(["sh", "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True)

    return run


def test_every_recipe_has_a_test():
    source = inspect.getsource(sys.modules[__name__])
    assert [title for title in RECIPES if f'("{title}"' not in source] == []


def test_the_lost_orders_are_traced_to_their_customers(cook):
    (customers,) = cook("Whose orders are affected")
    assert (len(customers), sum(customer["orders"] for customer in customers)) == (50, 300)


def test_the_rows_of_a_faulty_merge_are_counted(cook, db):
    ((merged,),) = cook("The rows that a finding concerns")
    finding = support.row(db, "FROM rocklake_verify(checks := 'merge_inputs_live')")
    assert (merged["check_id"], merged["rows"]) == (finding["check_id"], finding["rows_affected"])


@pytest.fixture
def healthy(tmp_path):
    """A lake that the server also serves rightly."""
    steps = [{"create_table": ["main", "t", [["x", "int64"]]]}, {"insert": ["t", 100]}]
    return support.lake("build", tmp_path / "healthy", stdin=steps)


def test_the_cron_check_exits_by_status(run_script, healthy, demo, tmp_path):
    for lake, code, start in [
        (healthy, 0, "OK: 0 errors"),
        (demo, 2, "CRITICAL: "),
        (tmp_path / "no", 2, "CRITICAL: "),
    ]:
        result = run_script("A health check for cron", lake)
        assert (result.returncode, result.stdout[: len(start)]) == (code, start)
    assert "rocklake: no_catalog" in result.stdout


def test_the_textfile_parses(run_script, demo, tmp_path):
    assert run_script("Prometheus", demo).returncode == 0
    families = {item.name: item for item in text_string_to_metric_families((tmp_path / "rocklake.prom").read_text())}
    assert families["rocklake_tables"].samples[0].value == 3


def test_the_capacity_report_ranks_the_tables(cook):
    (totals,), tables = cook("A capacity report")
    assert totals["commits_per_day"] == 4
    assert [(table["table_name"], table["data_files"]) for table in tables][::2] == [("orders", 12), ("customers", 1)]


def test_staging_has_a_view_that_production_lacks(cook, demo):
    support.lake("healthy", demo / "staging")
    (differences,) = cook("Staging against production")
    assert [(item["change"], item["name"]) for item in differences] == [("added", "big_orders")]


@pytest.mark.parametrize("block", [0, 1])
def test_the_gate_passes_a_sound_lake_only(run_script, healthy, demo, block):
    assert run_script("A CI gate", healthy, block).returncode == 0
    failed = run_script("A CI gate", demo, block)
    assert (failed.returncode, "counter_behind" in failed.stdout + failed.stderr) == (1, True)


def test_the_nightly_check_stays_red_once_something_new_breaks(run_script, demo):
    exits = [run_script("A nightly check with a baseline", demo, block).returncode for block in (0, 1)]
    next((demo / "data/customers").glob("ducklake-*")).unlink()
    exits += [run_script("A nightly check with a baseline", demo, 1).returncode for _ in range(2)]
    assert exits == [0, 0, 1, 1]


def server_lake(name, directory):
    return shutil.copytree(support.ROOT / "test/lakes" / name, directory / name)


def test_the_server_starts_on_a_backup(run_script, tmp_path):
    lake = server_lake("sound", tmp_path)
    count = "SELECT count(*) FROM harbour.ships"
    with rocklake_server.serve(lake) as server:
        before = server.value(count)
        assert run_script("A backup", lake).returncode == 0
    shutil.rmtree(lake / "catalog")
    next((tmp_path / "backups").iterdir()).rename(lake / "catalog")
    with rocklake_server.serve(lake) as server:
        assert server.value(count) == before > 0


def test_gc_and_sweep_free_only_the_dropped_tables_file(run_script, tmp_path):
    rocklake_server.binary()
    lake = server_lake("sound", tmp_path)
    for file in (lake / "data").rglob("*.parquet"):
        os.utime(file, (0, 0))
    done = run_script("Freeing space: gc, then sweep", lake)
    assert done.returncode == 0, done.stderr
    assert sorted(file.parent.name for file in (lake / "data").rglob("*.parquet")) == ["calls", "ships"]
    assert [file.parent.name for file in (tmp_path / "quarantine").rglob("*.parquet")] == ["draft"]


def test_a_lake_with_doubled_rows_leaves_without_a_finding(run_script, tmp_path):
    done = run_script("Leaving RockLake", server_lake("merged", tmp_path))
    assert done.returncode == 0, done.stdout + done.stderr


def test_stock_ducklake_reads_the_right_rows_after_leaving(run_script, tmp_path):
    done = run_script("Leaving RockLake", server_lake("lost_writes", tmp_path))
    # The view's SQL was never stored. What the repair mended must not be reported anew in the copy.
    assert re.findall(r"^P[01] (\w+)", done.stdout, re.MULTILINE) in ([], ["create_lost"])
    with plain_lakes.stock_connection("duckdb") as client:
        client.execute(f"ATTACH 'ducklake:{tmp_path}/lake.ducklake' AS lake")
        counts = "SELECT (SELECT count(*) FROM lake.loaded), (SELECT count(*) FROM lake.unloaded)"
        assert client.execute(counts).fetchone() == (48, 25)


def test_after_a_crash_the_insert_without_a_file_shows(cook):
    commits, checks = cook("After a crash")
    assert (commits[1]["changes_made"], commits[1]["files_added"]) == ("inserted_into_table:5", 0)
    assert checks[0]["priority"] == "P0"


def test_after_an_upgrade_only_what_it_broke_shows(db, cook, demo):
    shutil.copytree(demo / "catalog", demo / "backup")
    assert cook("After an upgrade") == [[], []]
    support.edit(demo / "catalog", {support.row(db, "FROM rocklake_get('data_file/4/1')")["raw_key"]: None})
    differences, findings = cook("After an upgrade")
    assert [(item["change"], item["table_name"]) for item in differences] == [("removed", "customers")]
    assert findings


def test_after_an_excision_the_dropped_tables_file_is_still_on_storage(cook, tmp_path):
    steps = [{"create_table": ["main", "t", [["id", "int64"]]]}, {"insert": ["t", 7]}, {"drop_table": "t"}]
    steps += [{"create_schema": "s"}, {"retain_from": 5}, {"excise_before": 5}]
    (excision,), files = cook("After an excision", support.lake("build", tmp_path / "excised", stdin=steps))
    assert (excision["before_snapshot"], excision["keys_failed"], excision["snapshots_left"]) == (5, 0, 0)
    assert [file["record_count"] for file in files] == [7]
