import csv
import functools
import http.server
import os
import shutil
import subprocess
import sys
import threading
import tomllib

import installed
import nbclient
import nbformat
import pytest
import stock_ducklake
import support
import yaml

VERIFY = "SELECT count(*) FROM rocklake_verify(catalog := 'catalog', data_root := 'data')"
CONNECT = f"import rocklake_doctor; print(*rocklake_doctor.connect().execute({VERIFY!r}).fetchone())"


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    directory = tmp_path_factory.mktemp("package")
    installed.make("package", PACKAGE_DIRECTORY=directory)
    return directory


@pytest.fixture(scope="module")
def site(package):
    (wheel,) = package.glob("*.whl")
    return installed.pip_install(wheel, package / "site")


@pytest.fixture
def findings(db, demo):
    """How many findings the demo lake has, as a line of output."""
    support.use(db, demo, serving=True)
    count = len(support.rows(db, "FROM rocklake_verify()"))
    assert count >= 5
    return f"{count}\n"


def verify_in_shell(setup, directory, home):
    command = ["duckdb", "-unsigned", "-list", "-noheader", "-c", f"{setup} LOAD rocklake_doctor; {VERIFY}"]
    return subprocess.check_output(command, cwd=directory, env=installed.environment(home), text=True)


def test_after_make_install_the_extension_loads_by_name(tmp_path, demo, findings):
    for _ in range(2):
        installed.make("install", HOME=tmp_path / "my home")
    assert verify_in_shell("", demo, tmp_path / "my home") == findings


def test_the_repository_installs_from_a_directory(tmp_path, package, demo, findings):
    setup = f"INSTALL rocklake_doctor FROM {support.literal(package / 'repository')};"
    assert verify_in_shell(setup, demo, tmp_path / "home") == findings


def test_the_repository_installs_over_http(tmp_path, package, demo, findings):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=package / "repository")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        setup = f"SET autoinstall_known_extensions = false; SET http_proxy = ''; INSTALL rocklake_doctor FROM '{url}';"
        try:
            assert verify_in_shell(setup, demo, tmp_path / "home") == findings
        finally:
            server.shutdown()


def test_the_wheel_connects_and_verifies(site, demo, findings):
    assert installed.python(CONNECT, site, demo) == findings
    example = (support.ROOT / "docs/install.md").read_text().split("```python\n")[1].split("```")[0]
    assert "P0" in installed.python(example, site, demo)


def test_load_takes_an_open_connection_and_explains_a_refusal(site, demo, findings):
    code = f"""
import duckdb, rocklake_doctor
own = duckdb.connect(config={{"allow_unsigned_extensions": True}})
print(*rocklake_doctor.load(rocklake_doctor.load(own)).execute({VERIFY!r}).fetchone())
try:
    rocklake_doctor.load(duckdb.connect())
except duckdb.Error as error:
    print(error)
"""
    assert installed.python(code, site, demo).startswith(f"{findings}rocklake: refused: the extension is not signed")


def test_to_ducklake_makes_a_whole_copy_or_none(site, healthy):
    code = """
import os, duckdb, rocklake_doctor
con = rocklake_doctor.connect()
try:
    rocklake_doctor.to_ducklake(con, "it's.ducklake")
except duckdb.Error as error:
    print("no_catalog" in str(error), os.path.exists("it's.ducklake"))
con.execute("CALL rocklake_use('catalog', data_root := 'data')")
print(rocklake_doctor.to_ducklake(con, "it's.ducklake"))
try:
    rocklake_doctor.to_ducklake(con, "it's.ducklake")
except FileExistsError:
    print("kept")
"""
    assert installed.python(code, site, healthy) == "True False\n[]\nkept\n"
    with stock_ducklake.attach(healthy / "it's.ducklake") as lake:
        assert lake.execute("SELECT count(*) FROM lake.ops.events").fetchone() == (501,)


def test_the_notebook_runs_on_the_wheel_and_draws_four_plots(site, demo, tmp_path, monkeypatch):
    for name, value in installed.environment(tmp_path / "home", PYTHONPATH=site, LAKE=demo).items():
        monkeypatch.setenv(name, value)
    notebook = nbformat.read(support.ROOT / "notebooks/demo_lake.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 4
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []


def test_pip_builds_and_installs_from_a_git_url(tmp_path, demo, findings):
    clone, target = tmp_path / "clone", tmp_path / "target"
    shutil.copytree(support.ROOT, clone, symlinks=True, ignore=shutil.ignore_patterns(".*", "target", "build"))
    git = ["git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for arguments in [["init", "-q"], ["add", "."], ["commit", "-qm", "The source under test"]]:
        subprocess.run([*git, *arguments], check=True)
    # A copy of the compiled dependencies: in the checkout's own directory, cargo would replace the checkout's library.
    compiled = support.ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release"
    own = shutil.ignore_patterns("incremental", "*rocklake_doctor*", "lake", "lake-*", "rust-*")
    shutil.copytree(compiled, target / "release", ignore=own)
    # pip clones below TMPDIR, where cargo finds this. Optimising the crate once more would take minutes.
    (tmp_path / ".cargo").mkdir()
    (tmp_path / ".cargo/config.toml").write_text("profile.release.package.rocklake_doctor.opt-level = 0\n")
    environment = {**os.environ, "CARGO_TARGET_DIR": str(target), "TMPDIR": str(tmp_path), "CARGO_NET_OFFLINE": "true"}
    try:
        site = installed.pip_install(f"git+{clone.as_uri()}", tmp_path / "site", env=environment)
        assert list(target.glob("release/librocklake_doctor.*"))
    finally:
        shutil.rmtree(target)
    assert installed.python(CONNECT, site, demo) == findings
    command = [site / "bin/rocklake-doctor", "diagnose", "--catalog", "catalog"]
    done = subprocess.run(command, cwd=demo, env={**os.environ, "PYTHONPATH": str(site)}, capture_output=True)
    assert done.returncode == 1 and b"P0 counter_behind" in done.stdout


def test_the_community_files_describe_this_build(db, tmp_path):
    # The columns of rocklake_doctor.read are those of its table.
    orders = [{"create_schema": "sales"}, {"create_table": ["sales", "orders", [["id", "int64"]]]}]
    support.use(db, support.lake("build", tmp_path, stdin=orders))
    described = yaml.safe_load((support.ROOT / "description.yml").read_text())["extension"]
    crate = tomllib.loads((support.ROOT / "Cargo.toml").read_text())["package"]
    loaded = support.row(db, "FROM duckdb_extensions() WHERE extension_name = ?", described["name"])
    assert f"v{described['version']}" == f"v{crate['version']}" == loaded["extension_version"]
    generator = [sys.executable, support.ROOT / "scripts/describe_functions.py", support.EXTENSION]
    committed = (support.ROOT / "docs/function_descriptions.csv").read_text()
    assert committed == subprocess.check_output(generator, text=True), "run make docs"
    for function in csv.DictReader(committed.splitlines()):
        assert function["description"]
        db.execute(f"DESCRIBE {function['example']}")
