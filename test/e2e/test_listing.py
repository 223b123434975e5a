"""A listing in ranges, or on several cores, gives every object once, however the store orders and starts its pages."""

import bisect
import os
import random
import threading
import uuid
from xml.sax.saxutils import escape

import pytest
import s3
import support

PAGE = 40
COUNT = 3000
# Nothing names the objects, so each is an orphan.
ORPHANS = "SELECT check_id, path FROM rocklake_verify(data_root := ?, catalog := ?, max_per_check := 1000000{})"

ORDERS = {
    "bytes": str.encode,
    "directories": lambda key: [part.encode() for part in key.split("/")],
    "any case": lambda key: (key.lower(), key),
    "none": lambda key: uuid.uuid5(uuid.NAMESPACE_URL, key),
}


def file_name(number, chance):
    return f"ducklake-{uuid.UUID(int=(0x0198A3F20000 + number * 700) << 80 | 7 << 76 | chance.getrandbits(62))}"


def word(chance, letters):
    return "".join(chance.choices(letters, k=chance.randint(1, 3)))


LAYOUTS = {
    "flat": lambda n, chance: f"main/orders/{file_name(n, chance)}",
    "tables": lambda n, chance: f"table_{n % 150}/{file_name(n, chance)}",
    "partitions": lambda n, chance: f"t/year={2020 + n % 3}/month={chance.randint(1, 12)}/{file_name(n, chance)}",
    "numbers": lambda n, chance: f"{n:020}",
    "around the slash": lambda n, chance: "/".join("a" + word(chance, "-.0 !a") for _ in range(chance.randint(1, 3))),
    "any letters": lambda n, chance: f"{word(chance, 'aAbB')}/{word(chance, 'aBé+%&<語😀~')}{n % 9}",
}


def keys_of(layout):
    chance = random.Random(layout)
    return {f"data/{LAYOUTS[layout](number, chance)}.parquet" for number in range(COUNT)}


class Listed:
    """Answers the list requests of a bucket that has these keys."""

    def __init__(self, keys, order="bytes", start_after="honours"):
        self.order, self.start_after = ORDERS[order], start_after
        self.keys = sorted(keys, key=self.order)
        self.lock = threading.Lock()
        self.after_probe = lambda keys: None

    def __call__(self, request):
        query = request.query
        is_probe = "start-after" in query
        if is_probe and self.start_after == "refuses":
            return s3.error(400, "InvalidRequest")
        after = query.get("continuation-token") or (self.start_after == "honours" and query.get("start-after"))
        most = min(int(query.get("max-keys", PAGE)), PAGE)
        with self.lock:
            rest = self.keys[bisect.bisect(self.keys, self.order(after), key=self.order) if after else 0 :]
            rest = [key for key in rest if key.startswith(query["prefix"])]
            page = rest[:most]
            if is_probe and page:
                self.after_probe(page)
        entry = "<Contents><Key>{}</Key><Size>1</Size><LastModified>2020-01-01T00:00:00Z</LastModified></Contents>"
        xml = "".join(entry.format(escape(key)) for key in page)
        if len(rest) > most:
            xml += f"<NextContinuationToken>{escape(page[-1])}</NextContinuationToken>"
        return s3.Reply(200, f"<ListBucketResult>{xml}</ListBucketResult>".encode())


@pytest.fixture
def proxy(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with s3.Proxy() as server:
        yield server


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    return support.lake("build", tmp_path_factory.mktemp("empty"), stdin=[]) / "catalog"


@pytest.fixture
def listing(db, catalog, proxy):
    """The keys that verify sees in a bucket, in order and with any repeats."""

    def run(store):
        proxy.intercept = store
        query = ORPHANS.format(f", storage_options := {s3.as_map(s3.options(proxy.endpoint))}")
        found = support.rows(db, query, "s3://lake/data", catalog)
        return sorted(finding["path"].removeprefix("s3://lake/") for finding in found)

    return run


def probes(proxy):
    return sum("start-after" in request.query for request in proxy.requests)


@pytest.mark.parametrize("order", ["bytes", "directories"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_ranges_give_each_object_once_in_few_requests(listing, proxy, layout, order):
    keys = keys_of(layout)
    assert listing(Listed(keys, order)) == sorted(keys)
    assert probes(proxy) > 0
    assert len(proxy.requests) <= 2 * len(keys) / PAGE + 20


@pytest.mark.parametrize("layout", ["flat", "tables"])
def test_pages_are_asked_for_side_by_side(listing, layout):
    store, waiting, most_waiting = Listed(keys_of(layout)), set(), []

    def slowly(request):
        if "continuation-token" in request.query:
            waiting.add(request.target)
            threading.Event().wait(0.05)
            most_waiting.append(len(waiting))
            waiting.discard(request.target)
        return store(request)

    listing(slowly)
    assert max(most_waiting) >= 4


@pytest.mark.parametrize("start_after", ["ignores", "refuses"])
def test_a_store_without_start_after_is_listed_page_by_page(listing, proxy, start_after):
    keys = keys_of("flat")
    assert listing(Listed(keys, start_after=start_after)) == sorted(keys)
    assert 0 < probes(proxy) <= 16
    assert len(proxy.requests) - probes(proxy) == COUNT / PAGE


def test_a_store_that_lists_in_no_order_is_not_probed(listing, proxy):
    keys = keys_of("flat")
    assert listing(Listed(keys, "none")) == sorted(keys)
    assert probes(proxy) == 0


def test_an_order_that_shows_only_between_pages_loses_nothing(listing):
    """Each directory fills whole pages, so every page is in the order of its bytes."""
    names = [f"data/x{letter}" for letter in "aBcDeFgHiJkLmNoPqRsT"]
    keys = {f"{name}/{number:03}.parquet" for name in names for number in range(3 * PAGE)}
    assert listing(Listed(keys, "any case")) == sorted(keys)


def test_a_short_listing_takes_no_extra_request(listing, proxy):
    keys = set(sorted(keys_of("flat"))[: 2 * PAGE])
    assert listing(Listed(keys)) == sorted(keys)
    assert len(proxy.requests) == 2


def test_the_end_of_a_range_may_be_deleted(listing):
    keys, deleted = keys_of("tables"), set()
    store = Listed(keys)

    def delete_last(page):
        deleted.add(page[-1])
        store.keys.remove(page[-1])

    store.after_probe = delete_last
    seen = listing(store)
    assert deleted and [key for key in seen if key not in deleted] == sorted(keys - deleted)
    assert len(set(seen)) == len(seen)


def test_markers_and_odd_keys_do_not_disturb_the_ranges(listing):
    keys = keys_of("tables")
    markers = {f"data/table_{number}/" for number in range(150)}
    odd = {f"data/table_{number}//{copy}.parquet" for number in range(0, 150, 3) for copy in range(5)}
    assert listing(Listed(keys | markers | odd)) == sorted(keys | odd)


def test_a_range_that_fails_fails_the_listing(db, catalog, proxy):
    store = Listed(keys_of("tables"))
    is_late = lambda request: request.query.get("continuation-token", "").startswith("data/table_7")  # noqa: E731
    proxy.intercept = lambda request: s3.error(403, "AccessDenied") if is_late(request) else store(request)
    query = ORPHANS.format(f", storage_options := {s3.as_map(s3.options(proxy.endpoint))}")
    assert "rocklake: unreachable:" in support.failure(db, query, "s3://lake/data", catalog)


def test_a_disk_gives_each_file_once_from_large_deep_and_linked_directories(db, catalog, tmp_path):
    data, outside = tmp_path / "data", tmp_path / "outside"
    paths = [data / f"flat/{number}.parquet" for number in range(2048)]
    paths += [data / f"many/{number}/a.parquet" for number in range(1100)]
    paths += [data / ("deep/" * depth) / "a.parquet" for depth in range(100)]
    for path in [*paths, outside / "inner/a.parquet"]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        os.utime(path, (0, 0))
    (data / "linked").symlink_to(outside)
    (outside / "inner/back").symlink_to(outside)
    (data / "nowhere.parquet").symlink_to("gone")
    expected = [("file_orphaned", str(path)) for path in [*paths, data / "linked/inner/a.parquet"]]
    expected.append(("files_unchecked", str(data / "linked/inner/back")))
    assert sorted(db.execute(ORPHANS.format(""), [str(data), str(catalog)]).fetchall()) == sorted(expected)
