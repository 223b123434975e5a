"""The docs say what the extension does."""

import re
import subprocess
import sys

import pytest
from support import EXTENSION, ROOT, SHELL, lake, rows

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_generated_pages_are_current(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/generate_docs.py", EXTENSION, tmp_path], check=True)
    for page in ("checks.md", "reference.md"):
        assert (tmp_path / page).read_text() == (ROOT / "docs" / page).read_text(), "run make docs"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_shows_what_the_demo_prints(tmp_path):
    lake("demo", tmp_path / "build/demo")
    (tmp_path / "build/release").symlink_to(EXTENSION.parent)
    command = [SHELL, "-unsigned", "-bail", "-f", ROOT / "sql/demo.sql"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    shown = re.search(r"┌.*?┘", (ROOT / "README.md").read_text(), re.DOTALL).group()
    assert shown in printed


@pytest.mark.parametrize("page", ["troubleshooting.md", "rocklake-cli.md"])
def test_every_query_in_a_table_runs(db, demo, page):
    queries = re.findall(r"`((?:FROM|SELECT|CALL) [^`]*rocklake_[^`]*)`", (ROOT / "docs" / page).read_text())
    assert len(queries) > 10
    for query in queries:
        writes_or_fails = any(word in query for word in ("confirm", "apply", "fail_on"))
        rows(db, f"DESCRIBE FROM {query.split(maxsplit=1)[1]}" if writes_or_fails else query)


def test_the_defects_name_checks_that_exist(db):
    named = set(re.findall(r"`([a-z]+(?:_[a-z]+)+)`", (ROOT / "docs/rocklake-defects.md").read_text()))
    unknown = named - {check["check_id"] for check in rows(db, "FROM rocklake_checks()")}
    assert unknown == {"ducklake_merge_adjacent_files"}
