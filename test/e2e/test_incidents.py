"""From a symptom to right rows, with only the commands that the report or the manual gives."""

import json
import os
import re
import shutil
import tarfile

import plain_lakes
import pytest
import rocklake_server
import support
from support import ROOT, literal, rows

SERVED = ROOT.parent / "shared/faults/served.tar.gz"
LAKES = "only_created filters nulls inlining one_delete two_deletes delete_across_files three_inserts truncate"


def in_narrow_shell(sql, directory):
    printed = support.shell(sql, "-bail", "-cmd", ".maxwidth 80", cwd=directory)
    assert printed.returncode == 0, printed.stderr
    return printed.stdout


def commands_of_report(sql, directory):
    """As a person would copy them from the screen."""
    printed = in_narrow_shell(sql, directory)
    assert max(map(len, printed.splitlines())) <= 80 and "…" not in printed and "·" not in printed
    steps = "\n".join(line.split("│")[3] for line in printed.splitlines() if line.startswith("│ next"))
    return re.findall(r"^ CALL .*?\);", steps, re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("name", LAKES.split())
def test_the_reports_commands_lead_to_right_rows(tmp_path, name):
    if not SERVED.is_file():
        pytest.skip("the lakes that RockLake serves wrongly are not in ../shared/faults")
    rocklake_server.binary()
    with tarfile.open(SERVED) as archive:
        archive.extractall(tmp_path, filter="data")
    lake = tmp_path / name
    overview = in_narrow_shell("FROM rocklake_help()", lake)
    use, report = (re.search(rf"(CALL|FROM) rocklake_{verb}\(.*;", overview)[0] for verb in ("use", "report"))
    use = use.replace("<catalog>", "catalog").replace("<data>", "data")
    commands = commands_of_report(use + report, lake)
    assert len([use, report, *commands]) <= 3
    in_narrow_shell("".join([use, *commands]), lake)

    cases = [case for cases in json.loads((lake / "case.json").read_text())["tables"].values() for case in cases]
    queries = [case["query"] for case in cases]
    if (lake / "copy.ducklake").exists():
        with plain_lakes.stock_connection("duckdb") as client:
            client.execute(f"ATTACH 'ducklake:{lake}/copy.ducklake' AS lake")
            answers = json.loads(json.dumps([client.execute(query).fetchall() for query in queries]))
    else:
        with rocklake_server.serve(lake) as server:
            answers = server.run(*queries)
    assert answers == [case["right"] for case in cases]


def test_a_command_for_a_long_odd_path_still_pastes(db, tmp_path):
    lake = shutil.copytree(ROOT / "test/lakes/lost_writes", tmp_path / ("it's a 長い  name, " * 5 + "x"))
    source = f"catalog := {literal(lake / 'catalog')}, data_root := {literal(lake / 'data')}, tables := 'unloaded'"
    report = rows(db, f"FROM rocklake_report({source}) WHERE section = 'next'")
    db.execute(re.search(r"CALL .*?\);", " ".join(line["value"] for line in report))[0])
    assert rows(db, f"FROM rocklake_verify({source}) WHERE severity = 'error' AND table_name IS NOT NULL") == []


def test_the_report_gives_the_tables_rows_and_vital_signs_but_no_secret(db, tmp_path):
    lake = support.lake("demo", tmp_path, "--key", support.KEY)
    call = "FROM rocklake_report(catalog := ?, data_root := ?, encryption_key := ?)"
    text = " ".join(line["value"] for line in rows(db, call, lake / "catalog", lake / "data", support.KEY))
    for expected in ("ops.events: 2 errors, 1650 rows", "writer epoch 1", "next_file_id 27", "Add your encryption_key"):
        assert expected in text
    assert support.KEY not in text


def test_the_worked_incident_ends_with_right_rows(db, tmp_path, monkeypatch):
    page = (ROOT / "docs/incident.md").read_text()
    lake = shutil.copytree(ROOT / "test/lakes/lost_writes", tmp_path / "lake")
    monkeypatch.chdir(lake)
    report, plan, (repair,), counts = (rows(db, sql) for sql in re.findall(r"```sql\n(.*?)```", page, re.DOTALL))
    assert {"section": "catalog", "item": "status", "value": "critical"} in report
    assert {step["status"] for step in plan} == {"proposed"}
    assert (repair["errors_after"], counts) == (0, [{"loaded": 48, "unloaded": 25}])
    if os.environ.get("ROCKLAKE_BIN"):
        with rocklake_server.serve(lake) as server:
            assert server.run("SELECT count(*) FROM loaded WHERE crate < 99", "SELECT count(*) FROM unloaded") == [
                [[48]],
                [[25]],
            ]
