"""Verify under a memory limit: many files, one giant table, and beside an earlier release."""

import os
from dataclasses import replace
from pathlib import Path

import plain_lake
from measure import CACHE, Cost, Lake, literal
from scorecard import Scorecard, verify_query

USUAL = Lake("usual", 2000, ("--data",))
USUAL_WITH_STATISTICS = Lake("usual-statistics", 2000, ("--statistics",))
MILLION = Lake("million", 2000, files_per_table=500)
TENFOLD = Lake("tenfold", 20_000, ("--data",))
GIANT = Lake("giant", 1, files_per_table=2_000_000, snapshots_per_table=200_000)
HUNDREDFOLD = Lake("hundredfold", 20_000, files_per_table=1000)


def under(mebibytes: int, query: str) -> str:
    return f"SET temp_directory = {literal(CACHE / 'spills')}; SET memory_limit = '{mebibytes}MiB'; {query}"


def rows_only(catalog: object) -> str:
    return verify_query(f"catalog := {literal(catalog)}, files := 'none'")


def judge_memory(card: Scorecard, what: str, cost: Cost, mebibytes: int) -> None:
    card.show(what, cost)
    extra = card.extra_mib(cost)
    card.judge(f"  at most {mebibytes} MiB above idle DuckDB", f"{extra:.0f} MiB", extra <= mebibytes)


def judge_time(card: Scorecard, cost: Cost, most: float, other: str, other_cost: Cost) -> None:
    ratio = cost.call_seconds / other_cost.call_seconds
    card.judge(f"  at most {most}x {other}", f"{ratio:.2f}x of {other_cost.call_seconds:.3f} s", ratio <= most)


def judge_giant(card: Scorecard, giant: Cost, spread: Cost) -> None:
    judge_memory(card, "2 million files in one table", giant, 128)
    judge_time(card, giant, 1.3, "the time in 20,000 tables", spread)
    print(f"  {'':<7}{'  cores at work':<70}{giant.cpu_seconds / giant.seconds:.1f} of {os.cpu_count()}")


def limited(card: Scorecard) -> None:
    bench = card.bench
    judge_memory(card, "1 million files in 2,000 tables", bench.sql(under(64, rows_only(bench.ready(MILLION)))), 64)
    if card.is_quick:
        return
    catalog = bench.ready(TENFOLD)
    listed = verify_query(f"catalog := {literal(catalog)}, data_root := {literal(catalog.with_name('data'))}")
    unlimited, within = bench.sql(listed), bench.sql(under(128, listed))
    card.show(f"2 million files with the listing and no limit, {card.extra_mib(unlimited):.0f} MiB", unlimited)
    judge_memory(card, "the same under a limit", within, 128)
    judge_time(card, within, 1.5, "the time without one", unlimited)
    spread = card.measured(under(128, rows_only(catalog)))
    judge_memory(card, "2 million files without the listing", spread, 128)
    judge_giant(card, bench.sql(under(128, rows_only(bench.ready(GIANT)))), spread)


def limited_plain(card: Scorecard) -> None:
    def ready(tables: int, files: int) -> str:
        return rows_only(f"ducklake:{plain_lake.without_statistics(tables, files)}")

    bench = card.bench
    judge_memory(card, "1 million files in 2,000 tables", bench.sql(under(64, ready(2000, 1_000_000))), 64)
    if card.is_quick:
        return
    query = ready(20_000, 2_000_000)
    spread = bench.sql(under(128, query))
    judge_memory(card, "2 million files in 20,000 tables", spread, 128)
    judge_time(card, spread, 1.5, "the time without a limit", bench.sql(query))
    judge_giant(card, bench.sql(under(128, ready(1, 2_000_000))), spread)


def hundredfold(card: Scorecard) -> None:
    if card.is_quick:
        return
    bench = card.bench
    cost = replace(bench, repeats=1).sql(under(512, rows_only(bench.ready(HUNDREDFOLD))))
    judge_memory(card, "20 million files in 20,000 tables", cost, 512)
    judge_time(card, cost, 12, "the time of 2 million", bench.sql(under(512, rows_only(bench.ready(TENFOLD)))))


def earlier_release(card: Scorecard) -> None:
    if not (build := os.environ.get("EARLIER_BUILD")):
        print("  skipped: EARLIER_BUILD does not name the build/release directory of commit 944a218")
        return
    for lake in (USUAL, USUAL_WITH_STATISTICS):
        query = rows_only(card.bench.ready(lake))
        earlier, ours = replace(card.bench, build=Path(build)).sql(query), card.bench.sql(query)
        card.show(f"verify {lake.name}", ours)
        judge_time(card, ours, 0.5, "the time of 944a218", earlier)
