"""Reading, repairing and sweeping on MinIO, SeaweedFS and Azurite, each of which checks signatures."""

import random
from contextlib import ExitStack
from dataclasses import replace

import pytest
import real_stores
import s3
import support
from real_stores import ACCOUNTS, Container
from test_s3 import READS, only_reads, results

FOUND = "SELECT check_id, path FROM rocklake_verify() ORDER BY ALL"


@pytest.fixture(scope="module")
def port_of(tmp_path_factory):
    """Starts each server when it is first asked for."""
    ports = {}
    with ExitStack() as servers:

        def start(name):
            if name not in ports:
                ports[name] = servers.enter_context(getattr(real_stores, name)(tmp_path_factory.mktemp(name)))
            return ports[name]

        yield start


@pytest.fixture(params=["minio", "seaweedfs", "azurite"])
def store(request, port_of, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    port = port_of(request.param)
    made = Container(port) if request.param == "azurite" else s3.Bucket(port, real_stores.KEYS)
    with made.proxy:
        yield made


@pytest.fixture
def namesakes(port_of, monkeypatch):
    """Containers of one name in two Azure accounts."""
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    first = Container(port_of("azurite"))
    second = Container(first.port, ACCOUNTS[1], first.name)
    with first.proxy, second.proxy:
        yield first, second


def test_readers_give_the_local_result_and_only_read(db, store, demo):
    expected = results(db, READS, demo)
    store.upload(demo).use(db)
    assert results(db, READS, store.url("lake")) == expected
    assert only_reads(store)


def with_short_pages(request):
    is_page = request.query.get("comp") == "list" and "maxresults" not in request.query
    return replace(request, target=f"{request.target}&maxresults=20") if is_page else request


def test_a_listing_in_ranges_gives_each_object_once(db, store, tmp_path):
    count = 5000
    if isinstance(store, Container):
        # Its pages hold 5,000. A SAS token does not sign the query, so the proxy can ask for fewer.
        count = 200
        store.options = {"endpoint": store.options["endpoint"], "sas_token": real_stores.sas_token(store.account)}
        store.proxy.intercept = lambda request: store.proxy.forward(with_short_pages(request))
    keys = [f"lake/data/t{number % 7}{'/-.'[number % 3]}x/ducklake-{number:06x}.parquet" for number in range(count)]
    store.put(dict.fromkeys(keys, b"x"))
    store.upload(support.lake("build", tmp_path, stdin=[])).use(db)
    listed = db.execute("SELECT path FROM rocklake_sweep_orphans()").fetchall()
    assert sorted(path for (path,) in listed) == sorted(map(store.url, keys))
    assert any({"start-after", "startFrom"} & request.query.keys() for request in store.proxy.requests)


def test_a_wrong_key_is_unreachable(db, store, healthy):
    secret = "account_key" if isinstance(store, Container) else "secret_access_key"
    store.upload(healthy).options[secret] = "d3Jvbmcga2V5"
    sql = f"FROM rocklake_verify(catalog := ?, storage_options := {s3.as_map(store.options)})"
    message = support.failure(db, sql, store.url("lake/catalog"))
    assert "rocklake: unreachable:" in message and "403" in message and "d3Jvbmcga2V5" not in message


def test_a_repair_and_its_undo_work(db, store, demo):
    store.upload(demo).use(db)
    behind = "FROM rocklake_verify(checks := ['counter_consistency'])"
    assert support.rows(db, behind)
    applied = support.row(
        db, "SELECT DISTINCT repair_id FROM rocklake_repair(confirm := true) WHERE status = 'applied'"
    )
    assert support.rows(db, behind) == []
    support.rows(db, "FROM rocklake_undo_repair(?, confirm := true)", applied["repair_id"])
    assert support.rows(db, behind)


def test_a_sweep_quarantines_files_of_no_part_one_part_and_several(db, store, healthy):
    store.upload(healthy).use(db).proxy.intercept = store.proxy.as_if_old
    strays = {f"{size}.parquet": random.Random(size).randbytes(size) for size in (0, 100_000, 17 << 20)}
    store.put({f"lake/data/{name}": body for name, body in strays.items()})
    swept = support.rows(db, "FROM rocklake_sweep_orphans(apply := true, quarantine := ?)", store.url("held"))
    assert [row["status"] for row in swept] == ["quarantined"] * 3, swept
    assert all(store.get(f"held/{name}") == body for name, body in strays.items())
    assert support.rows(db, FOUND) == []


def test_odd_names_are_passed_over_and_a_directory_marker_is_no_orphan(db, store, healthy):
    store.upload(healthy).use(db).proxy.intercept = store.proxy.as_if_old
    store.put({"lake/data/a\tb.parquet": b"odd", "lake/data/export.parquet/": b""})
    assert support.rows(db, FOUND) == [{"check_id": "files_unchecked", "path": store.url(r"lake/data/a\tb.parquet")}]


def test_two_azure_accounts_with_one_container_name_are_two_stores(db, namesakes, healthy, monkeypatch):
    first, second = namesakes
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_NAME", first.account)
    first.upload(healthy).proxy.intercept = first.proxy.as_if_old
    second.upload(healthy / "data", "lake/data")
    for container in namesakes:
        container.put({"lake/data/stray.parquet": container.account.encode()})
    use = f"CALL rocklake_use(?, data_root := ?, storage_options := {s3.as_map(first.options)}, {support.STORED_ONLY})"
    support.rows(db, use, f"az://{first.name}/lake/catalog", second.url("lake/data"))
    before = first.etags()
    # In one store, this quarantine would lie within the data root.
    sweep = "SELECT status FROM rocklake_sweep_orphans(apply := true, quarantine := ?)"
    assert support.rows(db, sweep, first.url("lake/data/held")) == [{"status": "quarantined"}]
    assert "lake/data/stray.parquet" not in second.etags()
    assert first.get("lake/data/held/stray.parquet") == b"second"
    assert before.items() <= first.etags().items()


def test_two_spellings_of_one_azure_container_are_one_store(db, namesakes, healthy):
    first, _ = namesakes
    first.options["account_name"] = first.account
    first.upload(healthy).use(db)
    sweep = "FROM rocklake_sweep_orphans(apply := true, quarantine := ?)"
    assert "overlaps the data root" in support.failure(db, sweep, f"az://{first.name}/lake/data/held")


def test_a_sas_token_signs_in_to_azure(db, namesakes, healthy):
    first, _ = namesakes
    first.options = {"endpoint": first.options["endpoint"], "sas_token": real_stores.sas_token(first.account)}
    first.upload(healthy).use(db)
    assert support.rows(db, FOUND) == []
    assert first.proxy.requests and not any("authorization" in request.headers for request in first.proxy.requests)
