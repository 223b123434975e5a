import importlib
import os

import installed
import plain_lakes
import postgres_server
import pytest
import support

pytest.register_assert_rewrite("twins")


@pytest.fixture(autouse=True)
def no_ambient_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "PG", "ROCKLAKE_")) and name != "ROCKLAKE_BIN":
            monkeypatch.delenv(name)


@pytest.fixture
def db():
    with support.connect() as connection:
        yield connection


@pytest.fixture
def healthy(db, tmp_path):
    """A sound lake, in use by `db`."""
    return support.use(db, support.lake("healthy", tmp_path / "healthy"))


@pytest.fixture
def demo(db, tmp_path):
    """The demo's damaged lake, in use by `db`."""
    return support.use(db, support.lake("demo", tmp_path / "demo"))


@pytest.fixture
def real(db, tmp_path):
    """Unpacks a lake that RockLake wrote and puts it in use by `db`."""

    def unpack_and_use(name, data=True):
        return support.use(db, support.unpack(name, tmp_path), data, support.key_of(name))

    return unpack_and_use


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    """The rocklake-doctor command, installed from the wheel."""
    return installed.command(tmp_path_factory.mktemp("command"))


@pytest.fixture(scope="session")
def package(program):
    """The Python package, from the same wheel. Worker processes find it through this one's `sys.path`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(program.parent / "site")
        yield importlib.import_module("rocklake_doctor")


@pytest.fixture(scope="session")
def postgres():
    with postgres_server.running() as server:
        yield server


@pytest.fixture
def new_lake(request, tmp_path):
    """Makes an empty plain DuckLake on one of `plain_lakes.BACKENDS`."""

    def make(backend, name="lake", **options):
        server = request.getfixturevalue("postgres") if backend == "postgres" else None
        return plain_lakes.Lake(backend, tmp_path / name, server, **options)

    return make


@pytest.fixture(params=plain_lakes.BACKENDS)
def plain(request, new_lake):
    """An empty plain DuckLake on each backend in turn."""
    return new_lake(request.param)
