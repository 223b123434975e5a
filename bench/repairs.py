"""The time and memory that large repairs take, and the time of small ones on slow storage."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import slow_s3
from measure import CACHE, ROOT, Cost, literal
from repair_lakes import Lakes, Place, Shape
from scorecard import Scorecard

WATCH_SECONDS = 2
WAL_FILES = 211
LOST_FILES = 10_000
# Each file has a row of statistics for each.
COLUMNS_OF_LOST_FILES = 4
STATISTICS, ROWS = "file_column_stats", "data_file"


def repair_query(arguments: str, status: str, at_least: int, key: str = "%") -> str:
    """A plan that leaves out its work ends the benchmark."""
    return f"""SELECT if(count(*) >= {at_least}, count(*), error(format('only {{}} steps', count(*))))
        FROM rocklake_repair({arguments}) WHERE status = '{status}' AND key LIKE '{key}'"""


@contextmanager
def served(directory: Path) -> Iterator[tuple[str, Callable[[], dict[str, int]]]]:
    """The options that reach the directory as s3://lake, 20 ms away, and the requests since the last look."""
    with slow_s3.started(str(ROOT / "bench/writable_s3.py"), directory, "0.02") as server:
        yield server.options, server.counts


def on_s3(card: Scorecard) -> None:
    lakes, shape = Lakes(card.bench), Shape(tables=500, files=500, columns=20)
    plan_statistics(card, lakes.without_statistics(shape), shape)
    plan_statistics(card, lakes.plain(shape, STATISTICS), shape)
    apply_two_keys(card, lakes.with_long_wal(WAL_FILES))


def plan_statistics(card: Scorecard, place: Place, shape: Shape) -> None:
    with served(place.data.parent) as (options, requests):
        catalog = place.catalog if place.is_plain else "s3://lake/catalog"
        arguments = f"catalog := {literal(catalog)}, data_root := 's3://lake/data', {options}"
        plan = repair_query(f"{arguments}, repairs := ['statistics']", "proposed", shape.files * shape.columns)
        replace(card.bench, repeats=1).sql(plan)
        reads = requests()["data GET"] / shape.files
        verified = card.bench.sql(f"SELECT count(*) FROM rocklake_verify({arguments}, files := 'footers')")
        planned = card.bench.sql(plan)
    card.show(f"plan statistics of {shape.tables} one-file tables, {place.kind}", planned)
    ratio = planned.call_seconds / verified.call_seconds
    card.judge("  within 2x of verify with footers", f"{ratio:.2f}x of {verified.call_seconds:.3f} s", ratio <= 2)
    card.judge("  each footer read at most twice", f"{reads:.2f} times", reads <= 2)


def apply_two_keys(card: Scorecard, lake: Path) -> None:
    once = replace(card.bench, repeats=1)

    def on_a_copy() -> Cost:
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            shutil.copytree(lake / "catalog", Path(scratch, "catalog"))
            with served(Path(scratch)) as (options, _):
                return once.sql(
                    repair_query(f"catalog := 's3://lake/catalog', {options}, confirm := true", "applied", 2)
                )

    with served(lake) as (options, _):
        verified = card.bench.sql(f"SELECT count(*) FROM rocklake_verify(catalog := 's3://lake/catalog', {options})")
    applied = card.bench.median(on_a_copy)
    card.show(f"apply a repair of {applied.output} keys over {WAL_FILES} WAL files", applied)
    ratio = (applied.call_seconds - WATCH_SECONDS) / verified.call_seconds
    card.judge("  the 2 s watch plus 5x verify", f"2 s + {ratio:.2f}x of {verified.call_seconds:.3f} s", ratio <= 5)


def lost_files(card: Scorecard) -> None:
    lakes = Lakes(card.bench)

    def registering(lake_of: Callable[[Shape], Place], group: str) -> Callable[[Shape], str]:
        def query(shape: Shape) -> str:
            place = lake_of(shape)
            return repair_query(f"{place.arguments}, repairs := ['{group}']", "proposed", shape.files, key_of(place))

        return query

    def retiring(lake_of: Callable[[Shape], Place]) -> Callable[[Shape], str]:
        def query(shape: Shape) -> str:
            place, paths = lakes.files_gone(lake_of(shape))
            arguments = f"{place.arguments}, retire_files := getvariable('gone')"
            return (
                f"SET VARIABLE gone = ({paths}); {repair_query(arguments, 'proposed', shape.files - 1, key_of(place))}"
            )

        return query

    def unregistered(shape: Shape) -> Place:
        return lakes.plain(shape, ROWS, STATISTICS)

    cases = {
        "RockLake, lost_commits": registering(lakes.lost_commits, "lost_commits"),
        "RockLake, lost_files": registering(lakes.lost_commits, "lost_files"),
        "RockLake, all": registering(lakes.lost_commits, "all"),
        "RockLake, retire_files": retiring(lakes.sound),
        "DuckLake, lost_commits": registering(unregistered, "lost_commits"),
        "DuckLake, all": registering(unregistered, "all"),
        "DuckLake, all, from their statistics": registering(lambda shape: lakes.plain(shape, ROWS), "all"),
        "DuckLake, retire_files": retiring(lakes.plain),
    }
    for name, query in cases.items():
        judge_growth(card, f"{name}, in one table", query, tables=1)
        judge_growth(card, f"{name}, ten in each table", query, tables=LOST_FILES // 10)
    judge_growth(card, "RockLake, lost_commits, of one commit", registering(lakes.one_lost_commit, "lost_commits"), 1)


def key_of(place: Place) -> str:
    """Of a data file's row."""
    return "ducklake_data_file %" if place.is_plain else "data_file/%"


def judge_growth(card: Scorecard, name: str, query: Callable[[Shape], str], tables: int) -> None:
    # With one thread, DuckDB does not spin while it waits.
    tenth, whole = (
        card.bench.sql(
            "SET threads = 1; " + query(Shape(max(tables // share, 1), LOST_FILES // share, COLUMNS_OF_LOST_FILES))
        )
        for share in (10, 1)
    )
    card.show(f"plan {LOST_FILES:,} files: {name}", whole)
    growth, extra = whole.cpu_seconds / tenth.cpu_seconds, card.extra_mib(whole)
    figure = f"{growth:.1f}x, {extra:.0f} MiB"
    card.judge("  at most 12x the CPU time of a tenth, and 128 MiB", figure, growth <= 12 and extra <= 128)


def large(card: Scorecard) -> None:
    lakes = Lakes(card.bench)
    for shape in (Shape(tables=13, files=13_000, columns=20), Shape(tables=1, files=13_000, columns=20)):
        repair_statistics(card, lakes.without_statistics(shape), lakes.sound(shape), shape)
    # One repair of a plain DuckLake stops at this size.
    shape = Shape(tables=5, files=5000, columns=20)
    repair_statistics(card, lakes.plain(shape, STATISTICS), lakes.plain(shape), shape)


def repair_statistics(card: Scorecard, faulty: Place, sound: Place, shape: Shape) -> None:
    once, keys = replace(card.bench, repeats=1), shape.files * shape.columns

    def verified(place: Place) -> float:
        query = f"SELECT count(*) FROM rocklake_verify({place.arguments}, files := 'none')"
        return card.extra_mib(card.bench.sql(query))

    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        place = faulty.copied_to(Path(scratch))
        applied = once.sql(
            repair_query(f"{place.arguments}, repairs := ['statistics'], confirm := true", "applied", keys)
        )
        after, usual = verified(place), verified(sound)
        undone = once.sql(
            f"""SET VARIABLE id = (SELECT repair_id FROM rocklake_audit({place.arguments}));
            SELECT if(count(*) >= {keys}, '', error('rows are left'))
            FROM rocklake_undo_repair(getvariable('id'), {place.arguments}, confirm := true) WHERE status = 'applied'"""
        )
    card.show(f"repair {keys:,} statistics in {shape.tables} tables, {place.kind}", applied)
    extra = card.extra_mib(applied)
    card.judge("  at most 256 MiB above idle DuckDB", f"{extra:.0f} MiB", extra <= 256)
    figure = f"{after:.0f} MiB against {usual:.0f}"
    card.judge("  verify then within 1.25x the memory for a lake never repaired", figure, after <= 1.25 * usual)
    card.show(f"undo it, {card.extra_mib(undone):.0f} MiB", undone)
