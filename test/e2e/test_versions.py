"""The one extension file in every DuckDB release that requirements/versions.txt pins, and in the tests' own."""

import ast
import os
import socket
import subprocess
import sys
import threading

import installed
import pytest
import s3
import support

pytest_plugins = ["s3"]

PINS = [line.split("==") for line in (support.ROOT / "requirements/versions.txt").read_text().splitlines()]
VERSIONS = support.ROOT / ".venv/versions"
QUERIES = [
    "SELECT md5(string_agg(key || decoded, '' ORDER BY raw_key)) FROM rocklake_scan('')",
    "SELECT concat_ws(' ', latest_snapshot, counts.tables, epoch_us(last_snapshot.time)) FROM rocklake_inspect()",
    "SELECT string_agg(fingerprint, ' ' ORDER BY fingerprint) FROM rocklake_verify()",
    "SELECT max(table_uuid)::VARCHAR FROM rocklake_table('ducklake_table')",
    "SELECT count(*)::VARCHAR FROM rocklake_diff(from_snapshot := 8)",
    "SELECT concat_ws(' ', status, errors, stale) FROM rocklake_doctor.health(max_age := INTERVAL 1 DAY)",
    "SELECT md5(string_agg(line, '' ORDER BY line)) FROM rocklake_doctor.prometheus() WHERE line NOT LIKE '%last_run%'",
    "SELECT md5(string_agg(line, '' ORDER BY line)) FROM rocklake_doctor.statsd() WHERE line NOT LIKE '%last_run%'",
    "SELECT concat_ws(' ', live_bytes, round(bytes_per_day)) FROM rocklake_doctor.capacity()",
    "SELECT sum(net_records)::VARCHAR FROM rocklake_doctor.snapshots()",
    "SELECT md5(string_agg(t::VARCHAR, '' ORDER BY t)) FROM rocklake_doctor.read('events', lineage := true) AS t",
    "SELECT count(*)::VARCHAR FROM rocklake_doctor.read('orders', 11, storage_options := {region: 'unused'})",
]


def pinned(package):
    return ["1.5.5", *(pin[1] for pin in PINS if pin[0] == package)]


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    return support.lake("demo", tmp_path_factory.mktemp("demo"))


@pytest.fixture(scope="module")
def expected(lake):
    with support.connect() as db:
        support.use(db, lake, serving=True)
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


def in_version(version, lake, code):
    """The standard output and error of a program that starts with the extension loaded in `db`."""
    prelude = f"import support\ndb = support.connect()\nassert support.duckdb.__version__ == {version!r}\n"
    path = f"{VERSIONS / f'duckdb-{version}'}:{support.ROOT / 'test/e2e'}"
    options = {"cwd": lake, "env": {**os.environ, "PYTHONPATH": path}, "capture_output": True, "text": True}
    done = subprocess.run([sys.executable, "-c", prelude + code], **options)
    assert done.returncode == 0, done.stderr
    return done.stdout, done.stderr


@pytest.mark.parametrize("version", pinned("duckdb"))
def test_access_rules_are_obeyed_or_loading_says_that_they_are_not(version, lake):
    code = f"""
db.execute("SET allowed_directories = ['{lake}/catalog']; SET enable_external_access = false")
db.execute("FROM rocklake_inspect(catalog := 'catalog')").fetchall()
try:
    db.execute("FROM rocklake_verify(catalog := 'catalog', data_root := 'data')").fetchall()
except support.duckdb.Error as error:
    print("rocklake: refused" in str(error))
"""
    output, warning = in_version(version, lake, code)
    if version.startswith("1.4"):
        assert "do not obey enable_external_access" in warning
    else:
        assert (output, warning) == ("True\n", "")


@pytest.mark.parametrize("version", pinned("duckdb"))
def test_a_key_with_a_nul_arrives_whole(version, tmp_path):
    support.edit(tmp_path, {b"a": b"cut", "a\0é".encode(): b"whole"})
    code = """print(db.execute("SELECT value_text FROM slatedb_get('.', key := 'a' || chr(0) || 'é')").fetchall())"""
    assert in_version(version, tmp_path, code)[0] == "[('whole',)]\n"


@pytest.mark.parametrize("version", pinned("duckdb"))
def test_an_interrupted_repair_writes_nothing(version, bucket, lake):
    before = bucket.upload(lake).etags()
    listener = socket.create_server(("127.0.0.1", 0))
    pending = threading.Lock()

    def hold_until_interrupted(request):
        if pending.acquire(blocking=False):
            with listener, listener.accept()[0] as client:
                client.send(b"!")
                client.recv(1)

    bucket.proxy.intercept = hold_until_interrupted
    source = f"catalog := '{bucket.url('lake/catalog')}', storage_options := {s3.as_map(bucket.options)}"
    code = f"""
import socket, threading
def interrupt():
    with socket.create_connection({listener.getsockname()}) as test:
        test.recv(1)
        db.interrupt()
threading.Thread(target=interrupt).start()
print(support.failure(db, "FROM rocklake_repair({source}, confirm := true)"))
"""
    assert "Interrupted" in in_version(version, lake, code)[0]
    assert bucket.etags() == before


# A host that offers only the first API, and whose every other slot would crash.
LATER_HOST = """
import ctypes as c, sys
version = c.create_string_buffer(b"v9.0.0")
library_version = c.CFUNCTYPE(c.c_void_p)(lambda: c.addressof(version))
table = (c.c_void_p * 1000)(*[1] * 1000)
table[7] = c.cast(library_version, c.c_void_p)
set_error = c.CFUNCTYPE(None, c.c_void_p, c.c_char_p)(lambda _, message: print(message.decode()))
get_api = c.CFUNCTYPE(c.c_void_p, c.c_void_p, c.c_char_p)(lambda _, api: c.addressof(table) * (api == b"v1.2.0"))
access = (c.c_void_p * 3)(c.cast(set_error, c.c_void_p), None, c.cast(get_api, c.c_void_p))
load = c.CDLL(sys.argv[1]).rocklake_doctor_init_c_api
load.restype = c.c_bool
print(load(None, access))
"""


def test_a_later_duckdb_without_the_stable_api_for_settings_is_refused():
    command = [sys.executable, "-c", LATER_HOST, support.EXTENSION]
    message, loaded = subprocess.check_output(command, text=True).splitlines()
    assert message.startswith("rocklake: unsupported_format: DuckDB v9.0.0 lacks the C API v1.5.6")
    assert loaded == "False"
