"""The repair step of `make conformance`: one `all`, judged by what the client answers before and after it."""

import contextlib
from dataclasses import dataclass, field

import duckdb
import support

ALL = "FROM rocklake_repair(catalog := ?, data_root := ?, repairs := ['all'], files := 'data', confirm := true)"


@dataclass
class Repair:
    is_applied: bool = False
    # The advice of each manual step, or the refusal.
    left: list = field(default_factory=list)
    was_wrong: bool = False
    is_right: bool = False
    # The queries that were answered rightly before it, and wrongly after.
    spoiled: list = field(default_factory=list)

    def judge(self, queries, right, before, after):
        self.was_wrong, self.is_right = before != right, after == right
        answers = zip(queries, right, before, after, strict=True)
        self.spoiled = [query for query, wanted, old, new in answers if old == wanted != new]

    @property
    def offers_a_choice(self):
        return any("register_files :=" in advice or "retire_files :=" in advice for advice in self.left)


def run_all(db, directory, catalog, data_root):
    try:
        with contextlib.chdir(directory):
            steps = support.rows(db, ALL, catalog, data_root)
    except duckdb.InvalidInputException as refusal:
        assert "rocklake: internal" not in str(refusal), refusal
        return Repair(left=[str(refusal)])
    left = [f"{step['check_id']}: {step['advice']}" for step in steps if step["status"] == "manual"]
    return Repair(is_applied=any(step["status"] == "applied" for step in steps), left=left)


def score(noun, repairs, recoverable):
    """Prints the scorecard's table. `recoverable` are those of `repairs` whose rows are all still on storage."""
    wrong = [repair for repair in recoverable if repair.was_wrong]
    cured = sum(repair.is_right for repair in wrong)
    choices = sum(not repair.is_right and repair.offers_a_choice for repair in wrong)
    spoiled = sum(bool(repair.spoiled) for repair in repairs)
    print(f"\n| `all` on {len(repairs)} {noun} | Count |\n|---|---|")
    print(f"| With a wrong answer | {sum(repair.was_wrong for repair in repairs)} |")
    print(f"| Of those, with all their rows still on storage | {len(wrong)} |")
    print(f"| Of those, cured | {cured} ({cured / max(len(wrong), 1):.1%}) |")
    print(f"| Of those, left with a choice of files | {choices} |")
    print(f"| With a right answer made wrong | {spoiled} |")
    return spoiled == 0
