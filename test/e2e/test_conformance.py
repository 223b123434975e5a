"""A small seeded share of `make conformance`, and the lakes of ../shared whose served answers are known."""

import json
import tarfile

import conformance
import conformance_edits
import conformance_workloads
import pytest
import rocklake_server
import support
from support import rows

# No second copy of these values is stored. docs/conformance.md says why for each.
WITHOUT_TRACE = (
    "a byte of a page without a checksum",
    "a byte of a footer",
    "inlined_data",
    "inlined_delete",
    "metadata",
    "column: column_order",
    "column: initial_default",
    "RockLake's inlined_insert",
)


# In 1110, an inlined row behind a list is served rightly only because it also holds a dropped column.
@pytest.mark.parametrize("seed", [*range(4), 1110])
def test_a_table_with_a_wrong_answer_has_a_p0_and_a_right_lake_has_none(tmp_path, seed):
    rocklake_server.binary()
    verdicts = conformance_workloads.run(seed, tmp_path)
    assert (verdicts.missed, conformance.false_alarms(verdicts)) == ([], []), verdicts.log
    assert verdicts.wrong_tables + verdicts.right_lakes > 0
    assert verdicts.repair.spoiled == [], verdicts.log


@pytest.mark.parametrize("name", [*conformance_edits.PLAIN, *conformance_edits.SERVED])
def test_an_edit_that_changes_an_answer_is_found_if_it_leaves_a_trace(tmp_path, name):
    if name in conformance_edits.SERVED:
        rocklake_server.binary()
    edits = conformance_edits.run(name, 0, 20, tmp_path)
    assert [edit for edit in edits if edit.repair.spoiled] == []
    harmful = [edit for edit in edits if edit.changes_answers]
    assert [edit for edit in harmful if not edit.is_found and not edit.kind.startswith(WITHOUT_TRACE)] == []
    assert any(edit.is_found for edit in harmful)


@pytest.fixture
def served(tmp_path):
    archive = support.CATALOGS.parent / "faults/served.tar.gz"
    if not archive.is_file():
        pytest.skip("the served lakes are not in ../shared/faults")
    with tarfile.open(archive) as lakes:
        lakes.extractall(tmp_path, filter="data")
    return tmp_path


def test_a_table_is_critical_exactly_if_the_server_answered_it_wrongly(db, served):
    got, want = {}, {}
    for case in served.rglob("case.json"):
        name = support.use(db, case.parent, serving=True).name
        for table, queries in json.loads(case.read_text())["tables"].items():
            want[name, table] = "ok" if all(query["served"] == query["right"] for query in queries) else "critical"
        got |= {(name, row["table_name"]): row["status"] for row in rows(db, "FROM rocklake_doctor.table_health()")}
    assert got == want and len(want) > 10


@pytest.mark.parametrize(
    ("name", "check_id", "affected", "files"),
    [
        ("three_inserts", "file_probably_lost", 200, 2),
        ("one_delete", "delete_lost", 10, 1),
        ("delete_across_files", "delete_lost", 6, 3),
    ],
)
def test_lost_rows_are_p0_with_their_count_and_their_files(db, served, name, check_id, affected, files):
    support.use(db, served / name)
    findings = rows(db, "FROM rocklake_verify() WHERE check_id = ?", check_id)
    assert {finding["priority"] for finding in findings} == {"P0"}
    assert sum(finding["rows_affected"] for finding in findings) == affected
    assert len({path for finding in findings for path in finding["paths"]}) == files
