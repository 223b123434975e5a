"""The package's `verify_in_parts` gives the findings of a single run, on any executor and through failures."""

import multiprocessing
import os
import shutil
import signal
import subprocess
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import distributed
import duckdb
import plain_lakes
import pytest
import s3
import support

pytest_plugins = ["s3"]

PARTS = 5
TABLES = ["a", "b"]
FILL = "INSERT INTO {} SELECT n, if(n % 5 = 0, NULL, n) FROM range({}, {}) AS numbers(n)"
# What only files show: in each file, gathered over many, and between two files.
PLAIN_FAULTS = """
    DELETE FROM ducklake_delete_file;
    UPDATE ducklake_data_file SET record_count = record_count - 1 WHERE data_file_id % 6 = 5;
    UPDATE ducklake_file_column_stats SET max_value = min_value, null_count = 0;
    UPDATE ducklake_table_column_stats SET max_value = min_value, contains_null = false;
    UPDATE ducklake_column SET column_type = 'int32' WHERE column_name = 'v' AND table_id = 1"""


@pytest.fixture(scope="module")
def cluster(package):
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=0, **options) as local,
        distributed.Client(local) as client,
    ):
        yield client


def process_pool():
    return ProcessPoolExecutor(2, multiprocessing.get_context("spawn"))


@pytest.fixture(params=["dask", "processes"])
def make_executor(request):
    return request.getfixturevalue("cluster").get_executor if request.param == "dask" else process_pool


def overwrite(path, at):
    content = bytearray(Path(path).read_bytes())
    content[at] = bytes(len(content[at]))
    Path(path).write_bytes(content)


def break_files(db, source):
    paths = [file["path"] for file in single_call(db, "rocklake_files", source)]
    overwrite(paths[1], slice(-4, None))
    overwrite(paths[2], slice(4, 40))
    os.remove(paths[3])


def single_call(db, function, arguments):
    return support.rows(db, f"FROM {function}({', '.join(f'{name} := ?' for name in arguments)})", *arguments.values())


def single_run(db, source, snapshot, **options):
    return single_call(db, "rocklake_verify", source | options | {"at_snapshot": snapshot})


@pytest.fixture(scope="module")
def scanners(tmp_path_factory):
    """DuckDB's settings for a worker that has the SQLite scanner installed."""
    config = {"extension_directory": str(tmp_path_factory.mktemp("extensions"))}
    with duckdb.connect(config=support.CONFIG | config) as connection:
        connection.install_extension(str(plain_lakes.extension_file("sqlite_scanner")))
    return config


def broken_plain_lake(db, directory, backend):
    lake = plain_lakes.Lake(backend, directory)
    statements = [f"CREATE TABLE {table} (id BIGINT, v DOUBLE)" for table in TABLES]
    statements += [FILL.format(table, 50 * n, 50 * n + 50) for n in range(8) for table in TABLES]
    lake.run(*statements, *(f"UPDATE b SET v = 1 WHERE id // 25 = {n}" for n in (0, 4, 8, 12)))
    lake.edit(PLAIN_FAULTS)
    plain_lakes.load_scanner(db, backend)
    break_files(db, {"catalog": lake.catalog})
    return lake


def broken_rocklake(db, directory):
    steps = [{"create_table": ["main", table, [["id", "int64"], ["v", "float64"]]]} for table in TABLES]
    steps += [{"insert": [table, 50]} for _ in range(8) for table in TABLES]
    support.lake("build", directory, stdin=[*steps, {"lose_insert": ["a", 5]}, {"delete_rows": ["b", 5]}])
    source = {"catalog": directory / "catalog", "data_root": directory / "data"}
    # Each file gets the rows of another, which its statistics and its table's do not cover.
    wide = support.lake("build", directory / "other", stdin=[steps[0], *[{"insert": ["a", 50]}] * 40])
    others = sorted((wide / "data").rglob("*.parquet"))[20:]
    for file in single_call(db, "rocklake_files", source):
        size = Path(file["path"]).stat().st_size
        if other := next((path for path in others if path.stat().st_size == size), None):
            shutil.copy(other, file["path"])
    break_files(db, source)
    return source


@pytest.fixture(scope="module", params=["rocklake", "ducklake"])
def source(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp(request.param)
    with support.connect() as db:
        if request.param == "rocklake":
            return broken_rocklake(db, directory)
        return {"catalog": broken_plain_lake(db, directory, "duckdb").catalog}


@pytest.mark.parametrize("files", ["footers", "data"])
def test_the_result_is_that_of_a_single_run(db, package, source, make_executor, files):
    result = package.verify_in_parts(make_executor, PARTS, files=files, **source)
    assert result.snapshot == single_call(db, "rocklake_inspect", source)[0]["latest_snapshot"]
    assert result.findings == single_run(db, source, result.snapshot, files=files)
    found = {finding["check_id"] for finding in result.findings}
    assert {"footer_unreadable", "footer_outside_bounds", "file_missing"} <= found
    assert any(len(finding["paths"] or []) > PARTS for finding in result.findings)
    if files == "data":
        assert "page_damaged" in found
        assert ("row_id_repeated" in found) == str(source["catalog"]).startswith("ducklake:")


@pytest.mark.parametrize(
    "options",
    [
        *({"max_per_check": cap} for cap in (0, 1, 3, 9, 30)),
        {"at_snapshot": 12},
        {"at_snapshot": 12, "max_per_check": 2},
        {"since_snapshot": 8},
        {"tables": ["b"]},
        {"checks": ["footer_outside_bounds", "row_id_repeated"]},
        {"skip_checks": ["row_id_repeated", "footer_unreadable"]},
    ],
    ids=str,
)
def test_so_it_is_with_caps_and_selections(db, package, source, options):
    with ThreadPoolExecutor(1) as executor:
        result = package.verify_in_parts(executor, PARTS, files="data", **source, **options)
    assert result.snapshot == options.get("at_snapshot", result.snapshot)
    assert result.findings == single_run(db, source, result.snapshot, files="data", **options)


class Meddling(Executor):
    """Runs the tasks whose numbers `before` has through a function that takes the task's own function and arguments."""

    def __init__(self, executor, before):
        self.executor, self.before, self.submitted = executor, before, 0

    def submit(self, function, *arguments):
        self.submitted += 1
        meddle = self.before.get(self.submitted)
        return self.executor.submit(partial(meddle, function) if meddle else function, *arguments)

    def shutdown(self, wait=True, *, cancel_futures=False):
        self.executor.shutdown(wait)


def die_once(mark, function, task):
    if not mark.exists():
        mark.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return function(task)


def test_a_killed_worker_changes_nothing(db, package, source, make_executor, tmp_path):
    mark = tmp_path / "killed"
    meddling = lambda: Meddling(make_executor(), {3: partial(die_once, mark)})  # noqa: E731
    result = package.verify_in_parts(meddling, PARTS, files="data", **source)
    assert mark.exists()
    assert result.findings == single_run(db, source, result.snapshot, files="data")


def test_a_pool_that_cannot_be_replaced_says_how_it_can(package, healthy, tmp_path):
    with process_pool() as pool, pytest.raises(package.PartFailed, match="pass a function that makes one"):
        package.verify_in_parts(Meddling(pool, {1: partial(die_once, tmp_path / "killed")}), 2, catalog=healthy)


def die(function, task):
    os.kill(os.getpid(), signal.SIGKILL)


def test_a_part_that_kills_every_worker_ends_the_run(package, healthy):
    with pytest.raises(package.PartFailed, match="broke 2 times"):
        package.verify_in_parts(lambda: Meddling(process_pool(), {1: die}), 1, retries=1, catalog=healthy)


def commit_and_break(lake, statement, function, task):
    before = set(lake.data.rglob("*.parquet"))
    lake.run(statement)
    (new,) = set(lake.data.rglob("*.parquet")) - before
    overwrite(new, slice(-4, None))
    return function(task)


def test_a_commit_meanwhile_changes_nothing(db, package, make_executor, scanners, tmp_path):
    lake = broken_plain_lake(db, tmp_path, "sqlite")
    source = {"catalog": lake.catalog}
    ((latest,),) = lake.edit("SELECT max(snapshot_id) FROM ducklake_snapshot")
    expected = single_run(db, source, latest, files="data")
    commit = partial(commit_and_break, lake, "CREATE TABLE c AS FROM range(50)")
    meddling = lambda: Meddling(make_executor(), {2: commit})  # noqa: E731
    result = package.verify_in_parts(meddling, PARTS, files="data", config=scanners, retries=0, **source)
    assert (result.snapshot, result.findings) == (latest, expected)
    assert "c" in {finding["table_name"] for finding in single_run(db, source, latest + 1, files="data")}


def test_a_rocklake_server_may_commit_without_pause(db, package, make_executor, tmp_path):
    """Its files hold only zeros, so each has a finding. Its merges end some of them, which lowers their priority."""
    source = {"catalog": tmp_path / "catalog", "data_root": tmp_path / "data"}
    command = [support.LAKE_BUILDER, "churn", tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout.readline() == "ready\n"
        result = package.verify_in_parts(make_executor, PARTS, checks=["footer_unreadable"], **source)
        commits = int(server.communicate()[0])
    expected = single_run(db, source, result.snapshot, files="footers", checks=["footer_unreadable"])
    assert expected and commits > result.snapshot
    assert sorted(own["fingerprint"] for own in result.findings) == sorted(own["fingerprint"] for own in expected)


def test_a_file_that_replaces_others_meanwhile_is_read(package, new_lake):
    lake = new_lake("duckdb")
    lake.run("CREATE TABLE a (id BIGINT, v DOUBLE)", *(FILL.format("a", 50 * n, 50 * n + 50) for n in range(6)))
    with ThreadPoolExecutor(1) as threads:
        after_the_parts = Meddling(
            threads, {PARTS + 1: partial(commit_and_break, lake, "CALL ducklake_merge_adjacent_files('lake')")}
        )
        result = package.verify_in_parts(after_the_parts, PARTS, catalog=lake.catalog)
    assert [finding["check_id"] for finding in result.findings] == ["footer_unreadable"]


def test_a_part_is_retried_after_an_outage_and_given_up_in_a_lasting_one(db, package, make_executor, bucket, healthy):
    bucket.upload(healthy)
    source = {"catalog": bucket.url("lake/catalog"), "data_root": bucket.url("lake/data")}
    source["storage_options"] = bucket.options
    refusals = [s3.error(403, "AccessDenied")]
    bucket.proxy.intercept = lambda request: request.key.endswith(".parquet") and refusals and refusals.pop()
    result = package.verify_in_parts(make_executor, 2, **source)
    assert not refusals and result.findings == single_run(db, source, result.snapshot, files="footers")

    refusals += [s3.error(403, "AccessDenied")] * 1000
    with pytest.raises(
        package.PartFailed, match="(?s)part ./2 failed, on attempt 2: .*rocklake: unreachable"
    ) as raised:
        package.verify_in_parts(make_executor, 2, retries=1, **source)
    assert s3.SECRET_KEY not in str(raised.value)


def test_what_an_executor_may_log_holds_no_secret(package, tmp_path):
    lake, shown = support.lake("healthy", tmp_path, "--key", support.KEY), []

    def log(function, task):
        shown.append(repr(task))
        return function(task)

    with ThreadPoolExecutor(1) as threads:
        package.verify_in_parts(Meddling(threads, {1: log}), 1, catalog=lake, encryption_key=support.KEY)
    assert "part 1/1" in shown[0] and support.KEY not in shown[0]


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"parts": 0}, "at least 1"),
        ({"files": "list"}, "Give 'footers' or 'data'"),
        ({"fail_on": "P0"}, "takes no fail_on"),
        ({"at_snapshot": 999}, "past the latest"),
        ({"checks": ["no_such_check"]}, "on attempt 1: .*bad_argument"),
    ],
)
def test_a_bad_argument_is_named_and_not_retried(package, healthy, options, problem):
    with ThreadPoolExecutor(1) as threads, pytest.raises(Exception, match=problem):
        package.verify_in_parts(threads, **({"parts": 2, "catalog": healthy} | options))
