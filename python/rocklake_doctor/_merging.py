"""Merges the rows of `rocklake_verify_part` into the findings that one run of `rocklake_verify` gives."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import filterfalse
from typing import Any

Row = dict[str, Any]

# In the message of a finding that is gathered from many files, this stands for "3 files".
FILES_MARK = "\ufdd0"
MOST_PATHS = 1000
LARGEST_COUNT = 2**63 - 1


class Merger:
    """It holds up to `cap` findings of each check, and those that are gathered from many files."""

    def __init__(self, cap: int) -> None:
        self.tallies: defaultdict[str, Tally] = defaultdict(lambda: Tally(cap))
        self.check_ids: list[str] = []
        self.withheld_repairs: set[tuple[str, int]] = set()

    def add(self, part: Row) -> None:
        self.check_ids = part["check_ids"]
        self.withheld_repairs.update((own["repair"], own["table_id"]) for own in part["withheld_repairs"])
        by_check = defaultdict(list)
        for entry in part["findings"]:
            by_check[entry["finding"]["check_id"]].append(entry)
        for check_id, entries in by_check.items():
            self.tallies[check_id].add(entries)

    def findings(self) -> list[Row]:
        findings = []
        for check_id in self.check_ids:
            for entry in self.tallies[check_id].entries():
                finding = entry["finding"]
                # A file in another part can stand in the way of a table's repair.
                if (entry["repair"], finding["table_id"]) in self.withheld_repairs:
                    unrepairable = {"repairable": False, "repair_action": None, "repair_details": None}
                    finding = finding | unrepairable | {"advice": entry["manual_advice"]}
                findings.append(finding)
        return sorted(findings, key=lambda finding: finding["priority"])


class Tally:
    """One check's findings. Those past the cap fold into one."""

    def __init__(self, cap: int) -> None:
        self.cap = cap
        # Only one part gives these, and the extension has folded them.
        self.of_catalog: list[Row] = []
        self.of_one_file: dict[str, Row] = {}
        self.gathered: dict[str, Row] = {}
        # The row that stands for those past the cap, as the extension words it for none.
        self.blank: Row | None = None
        self.rest: Row | None = None

    def add(self, entries: list[Row]) -> None:
        self.blank = next(filter(is_blank, entries), self.blank)
        for entry in filterfalse(is_blank, entries):
            fingerprint = entry["finding"]["fingerprint"]
            if entry["sighting"] is None:
                self.of_catalog.append(entry)
            elif entry["files"] is not None:
                known = self.gathered.get(fingerprint)
                self.gathered[fingerprint] = joined(known, entry) if known else entry
            elif self.is_rest(entry):
                self.rest = folded(self.rest, entry["finding"])
            else:
                self.of_one_file.setdefault(fingerprint, entry)
        for entry in in_order(self.of_one_file.values())[self.cap :]:
            self.rest = folded(self.rest, self.of_one_file.pop(entry["finding"]["fingerprint"])["finding"])

    def is_rest(self, entry: Row) -> bool:
        return self.blank is not None and entry["finding"]["fingerprint"] == self.blank["finding"]["fingerprint"]

    def entries(self) -> list[Row]:
        if self.blank is None:
            return self.of_catalog
        listed = [entry for entry in self.of_catalog if not self.is_rest(entry)]
        listed += in_order(self.of_one_file.values())
        listed += map(with_count, in_order(self.gathered.values()))
        rest = self.rest
        for entry in [*filter(self.is_rest, self.of_catalog), *listed[self.cap :]]:
            rest = folded(rest, entry["finding"])
        if rest is None:
            return listed
        return [*listed[: self.cap], self.blank | {"finding": summary(self.blank["finding"], rest)}]


def is_blank(entry: Row) -> bool:
    return not entry["finding"]["occurrences"]


def in_order(entries: Iterable[Row]) -> list[Row]:
    return sorted(entries, key=lambda entry: entry["sighting"])


def hull(one: Row, other: Row) -> Row:
    """The snapshots that either finding affects."""
    if one["first_snapshot"] is None or other["first_snapshot"] is None:
        return {"first_snapshot": None, "last_snapshot": None}
    lasts = [one["last_snapshot"], other["last_snapshot"]]
    return {
        "first_snapshot": min(one["first_snapshot"], other["first_snapshot"]),
        "last_snapshot": None if None in lasts else max(lasts),
    }


def urgency(finding: Row) -> tuple[str, bool]:
    """The lower, the graver. A fault of the latest snapshot goes before one of the past."""
    return finding["priority"], finding["last_snapshot"] is not None


def joined(one: Row, other: Row) -> Row:
    """One fault that two parts have each seen in some files. The earliest file is its example."""
    first, second = in_order([one, other])
    example = first["finding"]
    gravest = min(first, second, key=lambda entry: urgency(entry["finding"]))
    finding = gravest["finding"] | hull(example, second["finding"])
    finding |= {name: example[name] for name in ("message", "data_file_id", "path")}
    if example["paths"]:
        others = {*example["paths"], *second["finding"]["paths"]} - {example["path"]}
        finding["paths"] = [example["path"], *sorted(others)][:MOST_PATHS]
    return gravest | {"finding": finding, "sighting": first["sighting"], "files": one["files"] + other["files"]}


def with_count(entry: Row) -> Row:
    files = "1 file" if entry["files"] == 1 else f"{entry['files']} files"
    return entry | {"finding": entry["finding"] | {"message": entry["finding"]["message"].replace(FILES_MARK, files)}}


def folded(rest: Row | None, finding: Row) -> Row:
    if rest is None:
        return finding
    rows = [rest["rows_affected"], finding["rows_affected"]]
    totals = {
        "occurrences": rest["occurrences"] + finding["occurrences"],
        "rows_affected": None if None in rows else min(sum(rows), LARGEST_COUNT),
    }
    return min(rest, finding, key=urgency) | hull(rest, finding) | totals


def summary(blank: Row, rest: Row) -> Row:
    taken = ["priority", "severity", "first_snapshot", "last_snapshot", "occurrences", "rows_affected"]
    # A fault of the past has the same advice, whatever it is.
    if rest["last_snapshot"] is not None:
        taken.append("advice")
    message = blank["message"].replace("0", str(rest["occurrences"]), 1)
    return blank | {name: rest[name] for name in taken} | {"message": message}
