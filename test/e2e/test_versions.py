"""The one extension file in every DuckDB release that requirements/versions.txt pins, and in the tests' own."""

import ast
import subprocess

import installed
import pytest
import support

PINS = [line.split("==") for line in (support.ROOT / "requirements/versions.txt").read_text().splitlines()]
VERSIONS = support.ROOT / ".venv/versions"
QUERIES = [
    "SELECT md5(string_agg(key || decoded, '' ORDER BY raw_key)) FROM rocklake_scan('')",
    "SELECT concat_ws(' ', latest_snapshot, counts.tables, epoch_us(last_snapshot.time)) FROM rocklake_inspect()",
    "SELECT string_agg(fingerprint, ' ' ORDER BY fingerprint) FROM rocklake_verify()",
    "SELECT max(table_uuid)::VARCHAR FROM rocklake_table('ducklake_table')",
    "SELECT count(*)::VARCHAR FROM rocklake_diff(from_snapshot := 8)",
    "SELECT concat_ws(' ', status, errors, stale) FROM rocklake_doctor.health(max_age := INTERVAL 1 DAY)",
    "SELECT md5(string_agg(line, '' ORDER BY line)) FROM rocklake_doctor.prometheus()",
    "SELECT md5(string_agg(line, '' ORDER BY line)) FROM rocklake_doctor.statsd()",
    "SELECT concat_ws(' ', live_bytes, round(bytes_per_day)) FROM rocklake_doctor.capacity()",
    "SELECT sum(net_records)::VARCHAR FROM rocklake_doctor.snapshots()",
]


def pinned(package):
    return ["1.5.5", *(pin[1] for pin in PINS if pin[0] == package)]


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    return support.lake("demo", tmp_path_factory.mktemp("demo"))


@pytest.fixture(scope="module")
def expected(lake):
    with support.connect() as db:
        support.use(db, lake)
        answers = [db.execute(query).fetchone()[0] for query in QUERIES]
    assert all(answers)
    return answers


@pytest.mark.parametrize("version", pinned("duckdb"))
def test_python_gives_the_same_answers(version, lake, expected):
    code = f"""
import duckdb
db = duckdb.connect(config={support.CONFIG!r})
db.load_extension({str(support.EXTENSION)!r})
db.execute("CALL rocklake_use('catalog', data_root := 'data')").fetchall()
answers = [db.execute(query).fetchone()[0] for query in {QUERIES!r}]
assert db.execute({(support.ROOT / "sql/to_ducklake.sql").read_text()!r}).fetchall() == []
try:
    db.execute("FROM rocklake_scan(NULL)")
except duckdb.Error as error:
    print([duckdb.__version__, "rocklake: bad_argument" in str(error), *answers])
"""
    assert ast.literal_eval(installed.python(code, VERSIONS / f"duckdb-{version}", lake)) == [version, True, *expected]


@pytest.mark.parametrize("version", pinned("duckdb-cli"))
def test_the_shell_gives_the_same_answers(version, lake, expected, tmp_path):
    programs = sorted((VERSIONS / f"duckdb-cli-{version}").glob("*/duckdb"), key=lambda path: path.stat().st_size)
    script = ";".join(["SELECT version()", *QUERIES])
    command = [programs[-1] if programs else support.SHELL, *support.shell_command(script, "-list", "-noheader")[1:]]
    environment = installed.environment(tmp_path, ROCKLAKE_CATALOG=lake / "catalog", ROCKLAKE_DATA_ROOT=lake / "data")
    lines = subprocess.check_output(command, env=environment, text=True).splitlines()
    assert lines == [f"v{version.partition('.post')[0]}", *expected]
