"""DuckDB's memory_limit, threads and temp_directory: the same findings under any of them, or a clear error."""

import os
import subprocess
import sys
from pathlib import Path

import plain_lakes
import pytest
import support
from support import literal, rows

# Every list then spills, and every table with more than one file is checked in slices.
TINY = "2MiB"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def findings(db, call="rocklake_verify(max_per_check := 100000)"):
    # DuckDB itself has no memory to sort with.
    return sorted(rows(db, f"FROM {call}"), key=lambda finding: finding["fingerprint"])


def limit(db, spills, memory=TINY):
    db.execute(f"SET temp_directory = {literal(spills)}; SET memory_limit = '{memory}'")


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Three tables of 2,000 files each, of which some are gone, some cut short and some named by no row."""
    size = ["--tables", "3", "--files", "6000", "--snapshots", "300", "--statistics", "--data", "--wal-commits", "5"]
    lake = support.lake("generate", tmp_path_factory.mktemp("large"), *size)
    files = sorted((lake / "data").rglob("*.parquet"))
    for path in files[::500]:
        path.unlink()
    for path in files[7::900]:
        os.truncate(path, 3)
    for number, path in enumerate(files[11::700]):
        (stray := path.with_name(f"stray-{number}.parquet")).write_bytes(b"PAR1")
        os.utime(stray, (0, 0))
    return lake


@pytest.mark.parametrize("settings", ["memory_limit = '2200KiB'", "memory_limit = '5MB'", "threads = 1", "threads = 7"])
def test_a_large_rocklake_catalog_has_the_same_findings_under_any_limit(db, large, tmp_path, settings):
    support.use(db, large, serving=True)
    expected = findings(db)
    assert {"file_missing", "file_size_mismatch", "file_orphaned"} <= {each["check_id"] for each in expected}
    db.execute(f"SET temp_directory = {literal(tmp_path / 'spills')}; SET {settings}")
    assert findings(db) == expected
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("kind, step", [("broken", 1), ("sound", 6)])
def test_the_sample_lakes_have_the_same_findings_in_a_tiny_limit(db, tmp_path, monkeypatch, kind, step):
    call = "rocklake_verify(catalog := 'metadata.ducklake', files := 'data')"
    with plain_lakes.load_scanner(support.connect(), "sqlite") as limited:
        limit(limited, tmp_path / "spills")
        plain_lakes.load_scanner(db, "sqlite")
        for directory, _ in plain_lakes.unpack_samples(kind, tmp_path / "lakes")[::step]:
            monkeypatch.chdir(directory)
            assert findings(limited, call) == findings(db, call), directory.name


FAR_APART = {
    "file_path_duplicate": "UPDATE ducklake_data_file SET path = (SELECT min(path) FROM ducklake_data_file) "
    "WHERE path = (SELECT max(path) FROM ducklake_data_file)",
    "row_ids_overlap": "UPDATE ducklake_data_file SET row_id_start = 0 WHERE data_file_id = 38",
    "table_bounds_too_narrow": "UPDATE ducklake_table_column_stats SET max_value = '5'",
    "row_repeated": "INSERT INTO ducklake_file_column_stats FROM ducklake_file_column_stats WHERE data_file_id % 9 = 2",
    "data_file_row_lost": "DELETE FROM ducklake_data_file WHERE data_file_id = 21",
    "file_not_partitioned": "DELETE FROM ducklake_file_partition_value WHERE data_file_id % 13 = 1",
}


def test_faults_whose_files_are_in_different_slices_are_found_whole(db, plain, tmp_path):
    plain.run(
        "CREATE TABLE t (id INTEGER, part INTEGER)",
        "ALTER TABLE t SET PARTITIONED BY (part)",
        "INSERT INTO t SELECT range, range % 40 FROM range(4000)",
    )
    plain.edit("; ".join(FAR_APART.values()))
    plain.use(db)
    expected = findings(db)
    assert FAR_APART.keys() <= {finding["check_id"] for finding in expected}
    limit(db, tmp_path / "spills")
    assert findings(db) == expected


def open_files_in(directory):
    links = [link for link in Path("/proc/self/fd").iterdir() if link.exists()]
    return [link for link in links if os.readlink(link).startswith(str(directory))]


@on_linux
def test_a_spill_has_no_name_and_nothing_in_the_clear_and_ends_with_its_call(db, tmp_path):
    size = ["--tables", "3", "--files", "30000", "--snapshots", "100"]
    lake = support.lake("generate", tmp_path / "lake", *size)
    (lake / "data").mkdir()
    spills = tmp_path / "spills"
    spills.mkdir()
    support.use(db, lake)
    limit(db, spills, "8MB")
    db.execute("SET streaming_buffer_size = '1KB'")
    # Each file is missing, so the call waits with most of its findings unsent.
    db.execute("SELECT path FROM rocklake_verify(checks := 'file_missing', max_per_check := 100000)").fetchone()
    (spill,) = open_files_in(spills)
    content = spill.read_bytes()
    assert len(content) > 1_000_000
    assert b"ducklake-" not in content and b".parquet" not in content
    assert list(spills.iterdir()) == []
    db.execute("SELECT 1").fetchall()
    assert open_files_in(spills) == []


@pytest.mark.parametrize(
    "setting, named",
    [
        ("temp_directory = '{file}/below'", "cannot spill to .*below.*Set temp_directory"),
        ("max_temp_directory_size = '10KB'", "max_temp_directory_size"),
    ],
)
def test_a_spill_that_fails_is_an_error_and_never_a_verdict(db, large, tmp_path, setting, named):
    (file := tmp_path / "file").touch()
    support.use(db, large)
    limit(db, tmp_path / "spills", "4MB")
    db.execute(f"SET {setting.format(file=file)}")
    with pytest.raises(Exception, match=f"rocklake: refused: .*{named}"):
        findings(db)


def test_without_a_temp_directory_a_lake_that_fits_is_still_checked(db, large):
    support.use(db, large)
    expected = findings(db)
    limit(db, "", "4MB")
    assert findings(db) == expected


@pytest.fixture(scope="module")
def many_findings(tmp_path_factory):
    """A call whose findings alone take more than 64 MiB."""
    size = ["--tables", "10", "--files", "120000", "--snapshots", "100", "--wal-commits", "0"]
    lake = support.lake("generate", tmp_path_factory.mktemp("many"), *size)
    (lake / "data").mkdir()
    place = f"catalog := {literal(lake / 'catalog')}, data_root := {literal(lake / 'data')}"
    return f"SELECT count(*) > 100000 FROM rocklake_verify({place}, checks := 'file_missing', max_per_check := 999999);"


def test_what_cannot_fit_is_refused_with_a_limit_that_would_do(many_findings, tmp_path):
    result = support.shell(f"SET memory_limit = '10MiB'; {many_findings}", cwd=tmp_path)
    assert "rocklake: refused: this call needs more memory than memory_limit, which is 10 MiB" in result.stderr
    advice = result.stderr.partition("as in ")[2].partition(".")[0]
    assert support.shell(f"{advice}; {many_findings}", "-list", "-noheader", cwd=tmp_path).stdout == "true\n"


@on_linux
@pytest.mark.parametrize("spare_mib", [20, 90, 400, 4000])
def test_a_tight_address_space_gives_an_answer_or_an_error_and_the_host_lives(many_findings, tmp_path, spare_mib):
    program = f"""
import resource, duckdb, support
db = support.connect().execute("SET enable_progress_bar = false")
used = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + ({spare_mib} << 20), resource.RLIM_INFINITY))
try:
    print(db.execute({many_findings!r}).fetchone()[0])
except duckdb.Error as error:
    print(error)
print(db.execute('SELECT 6 * 7').fetchone()[0])
"""
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parent)}
    result = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, env=environment, cwd=tmp_path
    )
    assert (result.returncode, result.stdout[-3:]) == (0, "42\n"), result.stderr
    if spare_mib == 4000:
        assert result.stdout == "True\n42\n"
    else:
        assert result.stdout.startswith("True") or "rocklake: refused: " in result.stdout
