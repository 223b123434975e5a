"""Damages each byte of each kind of object. The rows stay the same, or both scan and verify name the object."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest
import support

MASKS = [0x01, 0x03, 0xFF]
# A suspected gap in the WAL is listed again after a pause, so cases overlap well.
THREADS = 8
SCAN = "SELECT raw_key, raw_value FROM rocklake_scan(?, catalog := ?, encryption_key := ?, reveal_secrets := true)"
VERIFY = """SELECT concat(path, ' ', message) FROM rocklake_verify(catalog := ?, encryption_key := ?, files := 'none')
            WHERE priority = 'P0' AND category = 'storage'"""


def generate(directory, *flags):
    """A sorted run, a level-0 file, and five commits in the WAL."""
    shape = ["--tables", "1", "--files", "20", "--snapshots", "22", "--flush-every", "4", "--wal-commits", "5"]
    return support.lake("generate", directory, *shape, *flags) / "catalog"


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("plain"))


@pytest.fixture(scope="module")
def encrypted(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("encrypted"), "--key", support.KEY)


def files(catalog, directory):
    return sorted((catalog / directory).iterdir())


def flips(path, masks):
    """Each case is the file, a label, and its new bytes or None to remove it."""
    content = path.read_bytes()
    for offset, byte in enumerate(content):
        for mask in masks(offset, len(content)):
            yield path, f"byte {offset} ^ {mask:#x}", content[:offset] + bytes([byte ^ mask]) + content[offset + 1 :]


def every_mask(offset, size):
    return MASKS


def one_mask_under_checksums(offset, size):
    return MASKS if offset >= size - 10 else [MASKS[offset % len(MASKS)]]


def cuts(path):
    content = path.read_bytes()
    lengths = {*range(0, len(content), 37), *range(12), *range(len(content) - 12, len(content))}
    return [(path, f"cut to {length} bytes", content[:length]) for length in sorted(lengths)]


def misread(connection, catalog, key, expected, name):
    """Whether a scan refused the catalog, and what is wrong with the outcome."""
    refused = False
    for prefix, rows in expected.items():
        try:
            if connection.execute(SCAN, [prefix, str(catalog), key]).fetchall() != rows:
                return refused, f"the scan of {prefix!r} gave other rows"
        except duckdb.Error as error:
            if "rocklake: damaged:" not in str(error) or name not in str(error):
                return True, str(error)
            refused = True
            break
    if not refused:
        return False, None
    try:
        findings = connection.execute(VERIFY, [str(catalog), key]).fetchall()
    except duckdb.Error as error:
        return True, f"verify failed: {error}"
    return True, None if any(name in text for (text,) in findings) else f"verify found {findings}"


def refusals(db, catalog, cases, scratch, key=None, prefixes=("",)):
    """Checks every case, and returns the share of them that a scan refuses."""
    cases = list(cases)
    expected = {prefix: db.execute(SCAN, [prefix, str(catalog), key]).fetchall() for prefix in prefixes}
    assert all(expected.values())
    assert db.execute(VERIFY, [str(catalog), key]).fetchall() == []

    def check_share(share, connection):
        copy, outcomes = shutil.copytree(catalog, scratch / str(share)), []
        for path, label, content in cases[share::THREADS]:
            target = copy / path.relative_to(catalog)
            target.unlink() if content is None else target.write_bytes(content)
            refused, wrong = misread(connection, copy, key, expected, path.name)
            outcomes.append((refused, wrong and f"{path.name}, {label}: {wrong}"))
            shutil.copy(path, target)
        return outcomes

    with ThreadPoolExecutor(THREADS) as pool:
        outcomes = sum(pool.map(check_share, range(THREADS), [db.cursor() for _ in range(THREADS)]), [])
    wrong = [wrong for _, wrong in outcomes if wrong]
    assert not wrong, f"{len(wrong)} of {len(cases)} cases:\n" + "\n".join(wrong[:40])
    return sum(refused for refused, _ in outcomes) / len(cases)


def test_a_flipped_manifest_never_changes_rows_even_with_no_older_one_to_compare(db, catalog, tmp_path):
    alone = shutil.copytree(catalog, tmp_path / "alone")
    *older, newest = files(alone, "manifest")
    for path in older:
        path.unlink()
    assert refusals(db, alone, flips(newest, every_mask), tmp_path, prefixes=("data_file/", "")) > 0.5


def test_a_flipped_manifest_of_a_catalog_wholly_in_the_wal_never_changes_rows(db, tmp_path):
    catalog = support.lake("healthy", tmp_path / "lake", "--wal-only") / "catalog"
    assert refusals(db, catalog, flips(files(catalog, "manifest")[-1], every_mask), tmp_path) > 0.3


def test_a_cut_manifest_is_named_although_an_older_one_reads(db, catalog, tmp_path):
    assert len(files(catalog, "manifest")) > 1
    assert refusals(db, catalog, cuts(files(catalog, "manifest")[-1]), tmp_path) > 0.9


def test_a_flipped_wal_file_is_named(db, catalog, tmp_path):
    marker, *_, last = files(catalog, "wal")[-6:]
    cases = [*flips(marker, one_mask_under_checksums), *flips(last, one_mask_under_checksums)]
    assert refusals(db, catalog, cases, tmp_path) > 0.95


def test_a_flipped_sst_is_named(db, catalog, tmp_path):
    smallest = min(files(catalog, "compacted"), key=lambda path: path.stat().st_size)
    assert refusals(db, catalog, flips(smallest, one_mask_under_checksums), tmp_path) > 0.9


@pytest.mark.parametrize("lake, key", [("catalog", None), ("encrypted", support.KEY)], ids=["plain", "encrypted"])
def test_a_cut_or_removed_file_is_named(db, request, tmp_path, lake, key):
    catalog = request.getfixturevalue(lake)
    ssts, wal = files(catalog, "compacted"), files(catalog, "wal")[-6:]
    assert len(ssts) == 2
    cases = [case for path in [ssts[-1], wal[2], wal[-1]] for case in cuts(path)]
    assert refusals(db, catalog, cases + [(path, "removed", None) for path in ssts + wal[:-1]], tmp_path, key) == 1


def test_a_flipped_block_of_an_encrypted_catalog_is_damage_and_not_a_wrong_key(db, encrypted, tmp_path):
    paths = [*files(encrypted, "compacted"), files(encrypted, "wal")[-1]]
    cases = [case for path in paths for case in list(flips(path, one_mask_under_checksums))[::41]]
    assert refusals(db, encrypted, cases, tmp_path, support.KEY) > 0.9


def test_a_flipped_filter_is_found_although_every_row_still_scans(db, tmp_path):
    shape = ["--tables", "20", "--files", "1000", "--snapshots", "300"]
    catalog = support.lake("generate", tmp_path, *shape) / "catalog"
    (sst,) = files(catalog, "compacted")
    rows, content = db.execute(SCAN, ["", str(catalog), None]).fetchall(), sst.read_bytes()
    unseen_by_scan = 0
    for offset in range(len(content) - 15_000, len(content), 500):
        sst.write_bytes(content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :])
        assert any(sst.name in text for (text,) in db.execute(VERIFY, [str(catalog), None]).fetchall())
        unseen_by_scan += misread(db, catalog, None, {"": rows}, sst.name) == (False, None)
    assert unseen_by_scan > 0


def test_without_its_newest_manifest_a_catalog_reads_the_same_from_the_one_before(db, catalog, tmp_path):
    assert refusals(db, catalog, [(files(catalog, "manifest")[-1], "removed", None)], tmp_path) == 0


def test_a_catalog_without_any_manifest_is_damaged_and_not_absent(db, catalog, tmp_path):
    copy = shutil.copytree(catalog, tmp_path / "copy", ignore=shutil.ignore_patterns("manifest"))
    assert misread(db, copy, None, {"": []}, "manifest") == (True, None)
