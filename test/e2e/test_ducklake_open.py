"""Opening a plain DuckLake: its address, its scanner, the access settings, and doing no harm."""

import json
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import duckdb
import installed
import plain_lakes
import pytest
import rocklake_server
import support
from postgres_server import PASSWORD, USER
from support import failure, literal, row, rows

ORDERS = "CREATE TABLE orders AS SELECT range AS id FROM range(100)"
NAMES = "SELECT list(table_name) AS names FROM rocklake_table('table', catalog := ?, metadata_schema := ?)"


def names(db, catalog, schema=None):
    return row(db, NAMES, catalog, schema)["names"]


@pytest.fixture
def orders(db, new_lake):
    def make(backend, **options):
        lake = new_lake(backend, **options)
        lake.run(ORDERS)
        plain_lakes.load_scanner(db, backend)
        return lake

    return make


@pytest.mark.parametrize("backend", ["duckdb", "sqlite"])
def test_every_spelling_of_a_file_names_the_same_lake(db, orders, backend, monkeypatch):
    lake = orders(backend)
    monkeypatch.chdir(lake.directory)
    monkeypatch.setenv("HOME", str(lake.directory))
    name = lake.file.name
    for path in [lake.file, name, f"./{name}", f"~/{name}", lake.file.as_uri(), f"{name}/", f"data/../{name}"]:
        for prefix in ["", "ducklake:", "DuckLake:", f"ducklake:{backend}:", f"DUCKLAKE:{backend.upper()}:"]:
            source = row(db, "FROM rocklake_source(catalog := ?)", f"{prefix}{path}")
            assert source == {"catalog": lake.catalog, "data_root": str(lake.data)}


def test_every_spelling_of_a_server_opens_and_hides_the_password(db, orders):
    lake = orders("postgres")
    place = f"127.0.0.1:{lake.server.port}/{lake.database}"
    options = f"host=127.0.0.1 port={lake.server.port} dbname={lake.database} user={USER}"
    uri = f"ducklake:postgres:postgresql://{USER}@{place}"
    for catalog, shown in {
        lake.catalog: f"ducklake:postgres:{options}",
        f"DuckLake:Postgres: password = '{PASSWORD}' {options} ": f"ducklake:postgres:{options}",
        f"ducklake:postgres:postgresql://{USER}:{PASSWORD}@{place}": uri,
        f"ducklake:postgres://{USER}:{PASSWORD.replace('-', '%2D')}@{place}": uri,
        f"postgresql://{USER}@{place}?password={PASSWORD}&sslmode=disable": uri,
    }.items():
        assert row(db, "CALL rocklake_use(?)", catalog)["catalog"] == shown
        assert row(db, "FROM rocklake_inspect()")["storage"] == shown
        assert names(db, None) == ["orders"]


def test_no_error_holds_a_password(db, orders):
    lake = orders("postgres")
    host, place = f"host=127.0.0.1 port={lake.server.port}", f"127.0.0.1:{lake.server.port}/{lake.database}"
    for catalog, kind in {
        f"ducklake:postgres:{host} user={USER} password=hunter2": "unreachable",
        f"ducklake:postgres:{host} user={USER} password='hunter2 \\' hunter2'": "unreachable",
        f"ducklake:postgres:{host} user={USER} password={PASSWORD} dbname=absent": "no_catalog",
        f"ducklake:postgres:{host} user={USER} password={PASSWORD} dbname=postgres": "no_catalog",
        f"ducklake:postgres:{host} password=first hunter2": "bad_argument",
        f"ducklake:postgres:{host} password=first hunter2=": "bad_argument",
        f"ducklake:postgres:{host} password='hunter2": "bad_argument",
        f"ducklake:postgres:{host} user= password=hunter2": "bad_argument",
        f"ducklake:postgres:{host};password=hunter2": "bad_argument",
        f"ducklake:postgres:postgresql://{USER}:hunter2@{place}": "unreachable",
        f"ducklake:postgres:postgresql://{USER}:a@hunter2@{place}": "bad_argument",
        f"ducklake:postgres:postgresql://{USER}:hunter2/a@{place}": "bad_argument",
        f"ducklake:postgres:postgresql://{USER}:hunter2%@{place}": "bad_argument",
        f"ducklake:postgress:{host} password=hunter2": "unsupported_format",
        f"ducklake:{host} password=hunter2": "bad_argument",
        f"duckalke:postgres:postgresql://{USER}:hunter2@{place}": "bad_argument",
    }.items():
        message = failure(db, "FROM rocklake_inspect(catalog := ?)", catalog)
        assert f"rocklake: {kind}: " in message, catalog
        assert "hunter2" not in message and PASSWORD not in message


def test_what_is_no_lake_is_named(db, tmp_path):
    plain_lakes.load_scanner(db, "sqlite")
    (tmp_path / "notes.txt").write_text("not a database, and long enough to have a header\n" * 20)
    with duckdb.connect(str(tmp_path / "other.duckdb")) as other:
        other.execute("CREATE TABLE t (i INTEGER)")
    before = support.tree(tmp_path)
    for catalog, words in {
        f"ducklake:{tmp_path}/absent.ducklake": "no_catalog: there is no file",
        f"ducklake:sqlite:{tmp_path}/absent.sqlite": "no_catalog: there is no file",
        f"ducklake:{tmp_path}": "is not a file",
        f"{tmp_path}/notes.txt": "neither a DuckDB nor a SQLite database",
        f"ducklake:sqlite:{tmp_path}/other.duckdb": "leave out sqlite:",
        f"{tmp_path}/other.duckdb": "holds none of DuckLake's tables",
        "ducklake:": "names no metadata file",
        "ducklake:mysql:db=lake": "unsupported_format: ducklake:mysql:",
    }.items():
        assert words in failure(db, "CALL rocklake_use(?)", catalog)
    assert support.tree(tmp_path) == before


@pytest.mark.parametrize("backend", ["duckdb", "sqlite"])
def test_a_file_that_is_cut_short_is_damaged(db, orders, backend):
    lake = orders(backend)
    lake.file.write_bytes(lake.file.read_bytes()[:13000])
    assert "rocklake: damaged: " in failure(db, "FROM rocklake_inspect(catalog := ?)", lake.catalog)


@pytest.mark.parametrize("backend", ["duckdb", "postgres"])
def test_a_database_can_hold_a_lake_in_each_schema(db, orders, backend):
    lake = orders(backend, schema="Sales Lake")
    assert names(db, lake.catalog) == names(db, lake.catalog, "sales lake") == ["orders"]
    lake.edit("CREATE SCHEMA second")
    lake.options = lake.options.replace("Sales Lake", "second")
    lake.run("CREATE TABLE events (id INTEGER)")
    assert "one of 'Sales Lake', 'second'" in failure(db, NAMES, lake.catalog, None)
    assert "no lake in the schema 'third'" in failure(db, NAMES, lake.catalog, "third")
    rows(db, "CALL rocklake_use(?, metadata_schema := 'second')", lake.catalog)
    assert names(db, None) == ["events"]
    assert names(db, None, "Sales Lake") == ["orders"]
    assert row(db, "FROM rocklake_doctor.table_sizes(metadata_schema := 'Sales Lake')")["row_count"] == 100


def test_a_relative_data_path_is_found_only_where_it_is_not_ambiguous(db, tmp_path, monkeypatch):
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        with plain_lakes.stock_connection("duckdb") as client:
            client.execute(f"ATTACH 'ducklake:m.ducklake' AS lake (DATA_PATH 'data/'); USE lake; {ORDERS}")

    def root_from(directory):
        monkeypatch.chdir(directory)
        return row(db, "FROM rocklake_source(catalog := ?)", tmp_path / "a/m.ducklake")["data_root"]

    assert root_from(tmp_path / "a") == root_from(tmp_path) == str(tmp_path / "a/data")
    assert root_from(tmp_path / "b") is None


@pytest.mark.parametrize(
    ("backend", "options"), [("duckdb", ""), ("sqlite", ""), ("sqlite", "META_JOURNAL_MODE 'WAL'")]
)
def test_reading_changes_no_file_and_leaves_none(db, orders, backend, options, monkeypatch):
    lake = orders(backend, options=options).use(db)
    monkeypatch.chdir(lake.directory)
    before = support.tree(lake.directory)
    assert lake.file.with_name(f"{lake.file.name}-wal").exists() is False
    for call in ["rocklake_inspect()", "rocklake_diff()", "rocklake_doctor.table_sizes()"]:
        assert rows(db, f"FROM {call}")
        assert support.tree(lake.directory) == before


def test_a_duckdb_log_that_a_crash_left_is_read_and_kept(db, orders):
    lake = orders("duckdb")
    with lake.client() as client:
        client.execute("PRAGMA disable_checkpoint_on_shutdown; CREATE TABLE late (id INTEGER)")
    before = support.tree(lake.directory)
    assert any(path.suffix == ".wal" for path in before)
    assert names(db, lake.catalog) == ["orders", "late"]
    assert support.tree(lake.directory) == before


def another_process_can_write(file):
    code = f"import duckdb; duckdb.connect({str(file)!r})"
    return subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_a_duckdb_file_that_this_process_has_open_is_refused_and_keeps_its_lock(db, orders):
    lake = orders("duckdb")
    plain_lakes.load_scanner(db, "sqlite")
    (lake.directory / "other name").hardlink_to(lake.file)
    with lake.client() as client:
        for catalog in (lake.catalog, lake.file, lake.directory / "other name"):
            message = failure(db, NAMES, catalog, None)
            assert "rocklake: refused: " in message and "`USE memory; DETACH lake;`" in message
        assert "leave out sqlite:" in failure(db, NAMES, f"ducklake:sqlite:{lake.file}", None)
        assert not another_process_can_write(lake.file)
        client.execute("USE memory; DETACH lake;")
        assert names(db, lake.catalog) == ["orders"]
    assert another_process_can_write(lake.file)


def test_a_duckdb_file_that_is_attached_during_a_read_keeps_its_lock(db, orders):
    lake = orders("duckdb").use(db)
    lake.edit("INSERT INTO ducklake_tag SELECT range, 0, NULL, 'k', 'v' FROM range(500000)")
    reader = db.cursor()
    reader.execute("FROM rocklake_table('tag')").fetchone()
    with lake.client():
        reader.close()
        assert not another_process_can_write(lake.file)
    assert names(db, None) == ["orders"]
    assert another_process_can_write(lake.file)


def test_a_duckdb_file_that_another_process_writes_is_unreachable(db, orders):
    lake = orders("duckdb")
    code = f"import duckdb; held = duckdb.connect({str(lake.file)!r}); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        message = failure(db, NAMES, lake.catalog, None)
        writer.communicate(b"\n")
    assert "rocklake: unreachable: another process has" in message


@pytest.mark.parametrize("backend", plain_lakes.BACKENDS)
def test_concurrent_calls_all_succeed(db, orders, backend):
    lake = orders(backend)
    with ThreadPoolExecutor(6) as pool:
        found = pool.map(lambda _: names(db.cursor(), lake.catalog), range(24))
    assert list(found) == [["orders"]] * 24


@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
def test_a_scanner_is_found_where_it_is_installed_and_a_missing_one_is_named(orders, backend, tmp_path):
    lake = orders(backend)
    query = f"SELECT table_name FROM rocklake_table('table', catalog := {literal(lake.catalog)})"
    directory = f"SET extension_directory = {literal(tmp_path / 'extensions')};"
    environment = installed.environment(tmp_path)
    missing = support.shell(f"{directory} {query}", env=environment)
    assert f"Run `INSTALL {backend}; LOAD {backend};`" in missing.stderr
    assert not (tmp_path / "extensions").exists()
    install = f"INSTALL {literal(plain_lakes.extension_file(f'{backend}_scanner'))};"
    for prelude in (f"{directory} {install}", install):
        assert support.shell(f"{prelude} {query}", "-list", "-noheader", env=environment).stdout == "orders\n"


def test_a_persistent_secret_supplies_the_password(orders, tmp_path):
    lake = orders("postgres")
    script = f"""
        LOAD {literal(plain_lakes.extension_file("postgres_scanner"))};
        SET secret_directory = {literal(tmp_path / "secrets")};
        CREATE PERSISTENT SECRET (TYPE postgres, HOST '127.0.0.1', PORT {lake.server.port}, USER {USER}, PASSWORD '{PASSWORD}');
        SELECT table_name FROM rocklake_table('table', catalog := 'ducklake:postgres:dbname={lake.database}')"""  # noqa: E501
    done = support.shell(script, "-list", "-noheader", env=installed.environment(tmp_path))
    assert done.stdout.splitlines()[-1] == "orders", done.stderr


def test_the_access_settings_hold(db, orders, tmp_path):
    lakes = {backend: orders(backend, name=backend) for backend in plain_lakes.BACKENDS}
    listed, outside = (shutil.copy(lakes["duckdb"].file, tmp_path / name) for name in ("listed", "outside"))
    (lakes["duckdb"].directory / "link").symlink_to(outside)
    db.execute(f"SET allowed_directories = {[str(lakes[name].directory) for name in ('duckdb', 'sqlite')]}")
    db.execute(f"SET allowed_paths = [{literal(listed)}]; SET enable_external_access = false")
    for allowed in (lakes["duckdb"].catalog, lakes["sqlite"].catalog, listed):
        assert names(db, allowed) == ["orders"]
    for refused in (
        outside,
        f"ducklake:{tmp_path}/absent",
        lakes["duckdb"].directory / "link",
        lakes["postgres"].catalog,
    ):
        assert "rocklake: refused: enable_external_access is off" in failure(db, NAMES, refused, None)


def test_a_view_in_the_metadata_reads_no_other_file(db, orders, tmp_path):
    lake = orders("duckdb").use(db)
    lake.edit(f"COPY ducklake_table TO {literal(tmp_path / 'tables.csv')}; DROP TABLE ducklake_table")
    lake.edit(f"CREATE VIEW ducklake_table AS FROM read_csv({literal(tmp_path / 'tables.csv')})")
    assert "rocklake: refused: a view in" in failure(db, NAMES, None, None)


def test_a_silent_server_obeys_timeout_ms(db):
    plain_lakes.load_scanner(db, "postgres")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        catalog = f"ducklake:postgres:host=127.0.0.1 port={silent.getsockname()[1]}"
        assert "rocklake: timeout: " in failure(db, "FROM rocklake_inspect(catalog := ?, timeout_ms := 900)", catalog)


def test_a_call_that_is_abandoned_frees_the_lake(db, plain):
    plain.run(ORDERS)
    plain.use(db).edit("INSERT INTO ducklake_tag SELECT range, 0, 0, 'k', 'v' FROM range(100000)")
    assert len(rows(db, "FROM rocklake_table('tag') LIMIT 1")) == 1
    plain.edit("DROP TABLE ducklake_tag")
    assert rows(db, "FROM rocklake_table('tag')") == []


def test_sqlite_values_of_the_wrong_type_and_repeated_rows_are_read(db, orders):
    lake = orders("sqlite").use(db)
    with closing(sqlite3.connect(lake.file)) as editor:
        editor.executescript("""
            INSERT INTO ducklake_table SELECT * FROM ducklake_table;
            INSERT INTO ducklake_table VALUES ('seven', 'no uuid', 1.5, x'FF', 0, CAST(x'C328' AS TEXT), NULL, 'yes')
        """)
    first, repeated, odd = rows(db, "FROM rocklake_table('table')")
    assert first == repeated and (first["table_name"], first["path_is_relative"]) == ("orders", True)
    assert {name: value for name, value in odd.items() if value is not None} == {"schema_id": 0, "table_name": "\\xC3("}


def test_what_only_rocklake_has_is_refused(db, orders):
    lake = orders("duckdb").use(db)
    before = support.tree(lake.directory)
    for call in ("rocklake_scan('')", "rocklake_get('sys/epoch')"):
        message = failure(db, f"FROM {call}")
        assert "rocklake: refused: " in message and "rocklake_table" in message
    assert rows(db, "FROM rocklake_audit()") == []
    assert support.tree(lake.directory) == before


def test_a_rocklake_catalog_takes_no_metadata_schema(db, healthy):
    assert "bad_argument: metadata_schema" in failure(db, "FROM rocklake_inspect(metadata_schema := 'main')")


def test_every_broken_sample_opens_in_its_own_format(db, tmp_path):
    plain_lakes.load_scanner(db, "sqlite")
    for directory, case in plain_lakes.unpack_samples("broken", tmp_path):
        found = row(db, "FROM rocklake_inspect(catalog := ?)", directory / "metadata.ducklake")
        assert found["catalog_version"] == case.get("ducklake_version", "1.0"), json.dumps(case)
        assert found["counts"]["data_files"] > 0


@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
def test_a_lake_that_the_same_connection_has_attached_is_read(db, orders, backend):
    lake = orders(backend).use(db)
    db.load_extension(str(plain_lakes.extension_file("ducklake")))
    db.execute(f"ATTACH {literal(lake.catalog)} AS lake; BEGIN; INSERT INTO lake.orders FROM range(50)")
    query = "SELECT row_count, (SELECT count(*) FROM lake.orders) FROM rocklake_doctor.table_sizes()"
    assert db.execute(query).fetchall() == [(100, 150)]
    assert db.execute(f"COMMIT; {query}").fetchall() == [(150, 150)]


def test_ctrl_c_stops_a_call_that_waits_for_a_server():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        catalog = f"ducklake:postgres:host=127.0.0.1 port={silent.getsockname()[1]}"
        load = f"LOAD {literal(plain_lakes.extension_file('postgres_scanner'))}"
        command = support.shell_command(f"{load}; FROM rocklake_inspect(catalog := {literal(catalog)})")
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as shell, silent.accept()[0]:
            shell.send_signal(signal.SIGINT)
            assert "interrupt" in shell.stderr.read().lower()


@pytest.mark.parametrize("version", ["1.4.5", "1.5.3", "2.0.1"])
def test_other_duckdb_releases_read_a_duckdb_file(new_lake, version):
    lake = new_lake("duckdb")
    lake.run(ORDERS)
    # DuckLake gives its file the newest storage version, which older releases cannot read.
    lake.edit(f"ATTACH {literal(lake.directory / 'portable.duckdb')}; COPY FROM DATABASE metadata TO portable")
    code = f"""
import duckdb
db = duckdb.connect(config={support.CONFIG!r})
db.load_extension({str(support.EXTENSION)!r})
db.execute("CALL rocklake_use('portable.duckdb')").fetchall()
print(duckdb.__version__, *db.execute("SELECT table_name, row_count FROM rocklake_doctor.table_sizes()").fetchone())
"""
    site = support.ROOT / f".venv/versions/duckdb-{version}"
    assert installed.python(code, site, lake.directory).split() == [version, "orders", "100"]


def test_the_address_of_a_rocklake_server_points_to_its_catalog(db, tmp_path):
    plain_lakes.load_scanner(db, "postgres")
    with rocklake_server.serve(tmp_path) as server:
        catalog = f"ducklake:postgres:host=127.0.0.1 port={server.port} dbname=rocklake"
        assert "If it is a RockLake server" in failure(db, "CALL rocklake_use(?)", catalog)
