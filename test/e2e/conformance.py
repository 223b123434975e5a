"""`make conformance`: prints the scorecard of docs/conformance.md. A real client is the judge."""

import argparse
import os
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import conformance_edits
import conformance_repair
import conformance_workloads

# Their fault is in the next commit, which no probe makes.
ABOUT_THE_NEXT_COMMIT = ("counter_behind", "snapshot_next_ids_behind")
TARGET_SHARE_FOUND = 0.97


def in_new_directory(job):
    function, *arguments = job
    with tempfile.TemporaryDirectory() as directory:
        return function(*arguments, Path(directory))


def false_alarms(verdicts):
    return [finding for finding in verdicts.unproven if not finding.startswith(ABOUT_THE_NEXT_COMMIT)]


def score_workloads(pool, seeds):
    results = list(pool.map(in_new_directory, [(conformance_workloads.run, seed) for seed in seeds]))
    for seed, verdicts in zip(seeds, results, strict=True):
        if verdicts.missed or false_alarms(verdicts):
            print(f"Workload {seed}:", *verdicts.log, *verdicts.missed, *false_alarms(verdicts), sep="\n  ")
    missed = sum(len(verdicts.missed) for verdicts in results)
    alarms = sum(bool(false_alarms(verdicts)) for verdicts in results)
    print(f"\n| {sum(verdicts.is_judged for verdicts in results)} workloads | Count |\n|---|---|")
    print(f"| Tables with a wrong answer | {sum(verdicts.wrong_tables for verdicts in results)} |")
    print(f"| Of those, without a P0 | {missed} |")
    print(f"| Also without a P0, after a delete that left no trace | {sum(each.without_trace for each in results)} |")
    print(f"| Lakes with every answer right | {sum(verdicts.right_lakes for verdicts in results)} |")
    print(f"| Of those, with a P0 about the next commit | {sum(bool(each.unproven) for each in results) - alarms} |")
    print(f"| Of those, with any other P0 | {alarms} |")
    for seed, verdicts in zip(seeds, results, strict=True):
        if (repair := verdicts.repair) and not repair.is_right:
            spoiled = [f"made wrong: {query}" for query in repair.spoiled]
            print(f"Workload {seed} is not cured:", *verdicts.log, *repair.left, *spoiled, sep="\n  ")
    repairs = [verdicts.repair for verdicts in results if verdicts.repair]
    recoverable = [each.repair for each in results if each.repair and not each.has_unrecorded_delete]
    is_harmless = conformance_repair.score("workloads", repairs, recoverable)
    return missed == alarms == 0 and is_harmless


def score_edits(pool, seed, counts):
    jobs = [(conformance_edits.run, name, seed, count) for name, count in counts.items()]
    edits = [edit for of_lake in pool.map(in_new_directory, jobs) for edit in of_lake]
    harmful = [edit for edit in edits if edit.changes_answers]
    missed = [edit for edit in harmful if not edit.is_found]
    share = 1 - len(missed) / len(harmful)
    print(f"\nOf {len(edits)} edits, {len(harmful)} changed an answer, and {share:.1%} of those got an error.")
    print("\n| Kind of edit | Changed an answer | Missed | Example |\n|---|---|---|---|")
    totals, examples = Counter(edit.kind for edit in harmful), {edit.kind: edit.detail for edit in missed}
    for kind, count in Counter(edit.kind for edit in missed).most_common():
        print(f"| {kind} | {totals[kind]} | {count} | {examples[kind]} |")
    return score_repaired_edits(edits) and share >= TARGET_SHARE_FOUND


def score_repaired_edits(edits):
    for edit in edits:
        if edit.repair.spoiled:
            print(f"Made wrong in {edit.lake!r} after {edit.detail}:", *edit.repair.spoiled, sep="\n  ")
    is_harmless = True
    for noun, lakes in (
        ("edits of plain lakes", conformance_edits.PLAIN),
        ("edits of RockLake's", conformance_edits.SERVED),
    ):
        if own := [edit for edit in edits if edit.lake in lakes]:
            recoverable = [edit.repair for edit in own if not edit.destroys_rows]
            is_harmless &= conformance_repair.score(noun, [edit.repair for edit in own], recoverable)
    uncured = [edit for edit in edits if not edit.repair.is_right and not edit.destroys_rows]
    examples = {edit.kind: edit.detail for edit in uncured}
    print("\n| Kind of edit | Not cured | Example |\n|---|---|---|")
    for kind, count in Counter(edit.kind for edit in uncured).most_common():
        print(f"| {kind} | {count} | {examples[kind]} |")
    return is_harmless


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--workloads", type=int, default=120)
    parser.add_argument("--edits", type=int, default=450, help="for each plain lake; a served lake gets a third")
    options = parser.parse_args()
    counts = dict.fromkeys(conformance_edits.PLAIN, options.edits)
    is_met = True
    with ProcessPoolExecutor(os.cpu_count() + 1) as pool:
        if os.environ.get("ROCKLAKE_BIN"):
            counts |= dict.fromkeys(conformance_edits.SERVED, options.edits // 3)
            is_met = score_workloads(pool, range(options.seed, options.seed + options.workloads))
        else:
            print("ROCKLAKE_BIN does not name a RockLake binary, so the workloads and the served lakes are left out.")
        is_met &= score_edits(pool, options.seed, counts)
    sys.exit(0 if is_met else "A target was missed.")


if __name__ == "__main__":
    main()
