"""Measures speed and memory, and prints each target with its figure. bench/README.md has the method."""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import data_lake
import large_analysis
import large_wal
import listing
import memory
import plain_lake
import remote_footers
import repairs
from measure import CACHE, ROOT, Bench, Cost, Lake, literal, run
from plain_lake import load
from scorecard import Scorecard, verify_query

STATISTICS = ("--statistics",)
PLAIN = [Lake("tenth", 200), memory.USUAL, memory.TENFOLD]
WITH_STATISTICS = [Lake(f"{lake.name}-statistics", lake.tables, STATISTICS) for lake in PLAIN]
WAL_ONLY = Lake("wal", 400, ("--wal-only",))
# Every size has this table, with about a hundred files.
TABLE_ID = 201


class Targets(Scorecard):
    def __init__(self, bench: Bench, is_quick: bool, plain_tables: int) -> None:
        super().__init__(bench, is_quick)
        sizes = 2 if is_quick else 3
        self.families = [PLAIN[:sizes], WITH_STATISTICS[:sizes]]
        self.lakes = [lake for family in self.families for lake in family]
        self.plain_tables = plain_tables
        self.floor = cache(bench.floor)

    def judge_memory(self, lake: Lake, cost: Cost) -> None:
        limit, extra = 512 if lake.tables > 2000 else 128, self.extra_mib(cost)
        self.judge(f"  at most {limit} MiB above idle DuckDB", f"{extra:.0f} MiB", extra <= limit)

    def verify(self) -> None:
        for lake in [*self.lakes, WAL_ONLY]:
            ours, floor = self.verified(lake), self.floor(lake)
            rows = json.loads(floor.output)["rows"]
            self.show(f"verify {lake.name}: {rows:,} rows, {lake.mebibytes():.0f} MiB", ours)
            ratio = ours.call_seconds / floor.seconds
            self.judge("  within 1.3x of a bare read", f"{ratio:.2f}x of {floor.seconds:.3f} s", ratio <= 1.3)
            self.judge_memory(lake, ours)
        for family in self.families:
            for smaller, larger in zip(family, family[1:], strict=False):
                growth = self.verified(larger).call_seconds / self.verified(smaller).call_seconds
                self.judge(f"verify {larger.name}: at most 12x {smaller.name}", f"{growth:.1f}x", growth <= 12)

    def rocklake(self) -> None:
        if not (binary := os.environ.get("ROCKLAKE_BIN")):
            print("  skipped: ROCKLAKE_BIN does not name RockLake's binary")
            return
        for _, lake, *_ in self.families:
            commands = [("verify", "catalog"), ("diagnose",), ("inspect", "snapshot")]
            verify, diagnose, inspect = costs = [self.bench.rocklake(binary, lake, *words) for words in commands]
            for words, cost in zip(commands, costs, strict=True):
                self.show(f"rocklake {words[0]} {lake.name}", cost)
            gain = (verify.seconds + diagnose.seconds) / self.verified(lake).seconds
            self.judge("  verify at least 15x faster than verify plus diagnose", f"{gain:.1f}x", gain >= 15)
            ours = self.local(lake, "FROM rocklake_inspect(catalog := getvariable('place'))").seconds
            gain = inspect.seconds / ours
            self.judge("  inspect at least 3x faster", f"{gain:.1f}x: {ours:.3f} s", gain >= 3)

    def lookups(self) -> None:
        calls = ["inspect(skip_counts := true", f"get('snapshot/{TABLE_ID}'", f"scan('data_file/{TABLE_ID}/'"]
        for call in [*calls, f"scan('t/{TABLE_ID}/'"]:
            for family in self.families:
                query = f"FROM rocklake_{call}, catalog := getvariable('place'))"
                times = [self.local(lake, query).call_seconds * 1000 for lake in family]
                figure = ", ".join(f"{time:.0f}" for time in times)
                self.judge(f"{call}) from {family[0].name} up: under 200 ms", f"{figure} ms", max(times) < 200)

    def scan(self) -> None:
        for lake in self.lakes:
            query = (
                "SELECT count(*), sum(octet_length(key) + octet_length(value)) FROM slatedb_scan(getvariable('place'))"
            )
            ours, floor = self.local(lake, query), self.floor(lake)
            if int(ours.output.partition("|")[0]) != json.loads(floor.output)["rows"]:
                sys.exit(f"slatedb_scan and SlateDB's own reader disagree about the rows of {lake.name}")
            ratio = ours.call_seconds / floor.seconds
            self.judge(
                f"slatedb_scan {lake.name}: within 1.3x of a bare read",
                f"{ratio:.2f}x: {ours.seconds:.2f} s",
                ratio <= 1.3,
            )
            raw = self.local(lake, "SELECT count(raw_value) FROM rocklake_scan('', catalog := getvariable('place'))")
            extras = [self.extra_mib(ours), self.extra_mib(raw)]
            figure = " and ".join(f"{extra:.0f}" for extra in extras)
            self.judge("  it and rocklake_scan in flat memory: under 64 MiB", f"{figure} MiB", max(extras) < 64)

    def s3(self) -> None:
        once = replace(self.bench, repeats=1)
        for lake in (lake for family in self.families for lake in family[1:]):
            with self.bench.on_s3(lake) as (place, requests):
                query = verify_query(f"{place}, files := 'none'")
                once.sql(query)
                count, limit = sum(requests().values()), int(2 * lake.mebibytes() + 100)
                ours = self.bench.sql(query)
            allowed = 1.5 * self.verified(lake).seconds + 1
            figure = f"{ours.seconds:.2f} s of {allowed:.2f} s"
            self.judge(f"verify {lake.name}: 1.5x local time plus 1 s", figure, ours.seconds <= allowed)
            self.judge("  at most 2 requests per MiB plus 100", f"{count} of {limit}", count <= limit)
            self.judge_memory(lake, ours)
        with self.bench.on_s3(WAL_ONLY) as (place, _):
            seconds = self.bench.sql(f"FROM rocklake_get('sys/epoch', {place})").seconds
        self.judge("4,000 WAL files open in 5 s", f"{seconds:.2f} s", seconds <= 5)

    def files(self) -> None:
        lake = PLAIN[1]
        data = literal(lake.catalog.with_name("data"))
        local = self.local(lake, verify_query(f"catalog := getvariable('place'), data_root := {data}"))
        self.show(f"verify {lake.name} with its {lake.files:,} files, {self.extra_mib(local):.0f} MiB", local)
        with self.bench.on_s3(lake) as (place, requests):
            cost = replace(self.bench, repeats=1).sql(verify_query(f"{place}, data_root := 's3://lake/data'"))
            to_files = {kind: count for kind, count in requests().items() if kind.startswith("data ")}
        self.show("the same on S3", cost)
        self.judge("  list requests only", json.dumps(to_files), set(to_files) == {"data LIST"})

    def split(self) -> None:
        lake = self.families[1][-1]
        tables = "rocklake_table('ducklake_table', catalog := getvariable('place'))"
        share = f"SET VARIABLE share = (SELECT list(table_id) FROM {tables} WHERE table_id < {lake.tables // 10})"
        arguments = "catalog := getvariable('place'), files := 'none', table_ids := getvariable('share')"
        cost = self.local(lake, f"{share}; {verify_query(arguments)}")
        self.show(f"verify a tenth of the tables of {lake.name}, {self.extra_mib(cost):.0f} MiB", cost)

    def copy(self) -> None:
        lake = WITH_STATISTICS[1]
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            plain = f"ducklake:{scratch}/plain.ducklake"
            routes = [
                ("RockLake to RockLake", self.bench.ready(lake), f"{scratch}/backup"),
                ("RockLake to DuckLake", self.bench.ready(lake), plain),
                ("DuckLake to RockLake", plain, f"{scratch}/migrated"),
            ]
            for route, source, target in routes:
                arguments = f"catalog := {literal(source)}, data_root := {literal(scratch)}, files := 'none'"
                # A target can be written only once.
                cost = replace(self.bench, repeats=1).sql(
                    f"""SELECT if(max(data_files) = {lake.files} AND max(len(lost)) = 0, '',
                        error('rows were lost')) FROM rocklake_copy({literal(target)}, {arguments}, confirm := true)"""
                )
                self.show(f"copy {lake.name}, {route}", cost)
                verified = self.bench.sql(verify_query(f"catalog := {literal(source)}, files := 'none'")).call_seconds
                ratio = cost.call_seconds / verified
                self.judge("  under 10x the source's verify", f"{ratio:.1f}x of {verified:.3f} s", ratio < 10)
                self.judge("  at most 256 MiB in all", f"{cost.peak_mib:.0f} MiB", cost.peak_mib <= 256)

    def ducklake(self) -> None:
        for backend in plain_lake.BACKENDS:
            with plain_lake.ready(backend, self.plain_tables) as metadata:
                query = verify_query(f"catalog := {literal(f'ducklake:{metadata}')}, files := 'none'")
                ours = self.bench.sql(f"{plain_lake.load_scanner(backend)}; {query}")
                floor = self.bench.median(partial(streamed, plain_lake.__file__, backend, metadata))
            self.show(f"verify a plain DuckLake in {backend}: {int(floor.output):,} file and statistics rows", ours)
            ratio = ours.call_seconds / floor.call_seconds
            self.judge("  within 2x of streaming them", f"{ratio:.2f}x of {floor.call_seconds:.3f} s", ratio <= 2)
            self.judge("  under 512 MiB in all", f"{ours.peak_mib:.0f} MiB", ours.peak_mib < 512)

    def data(self) -> None:
        lake = data_lake.ready()
        files = literal(lake / "data/**/*.parquet")
        floor = self.bench.sql(
            f"SET disabled_optimizers = 'statistics_propagation'; SELECT max(COLUMNS(*)) FROM {files}"
        )
        ours = self.bench.sql(verify_query(f"catalog := {literal(lake / 'metadata')}, files := 'data'"))
        size = sum(path.stat().st_size for path in lake.rglob("*.parquet"))
        self.show(f"verify every page of {size / 1e9:.1f} GB of Parquet", ours)
        ratio = ours.call_seconds / floor.call_seconds
        self.judge("  within 1.5x of DuckDB's scan", f"{ratio:.2f}x of {floor.call_seconds:.3f} s", ratio <= 1.5)
        self.judge("  under 512 MiB in all", f"{ours.peak_mib:.0f} MiB", ours.peak_mib < 512)

    def read(self) -> None:
        for lake, what in ((data_lake.ready(), "no deletes"), (data_lake.with_deletes(), "a delete in each file")):
            catalog = literal(f"ducklake:{lake / 'metadata'}")
            scan = "SET disabled_optimizers = 'statistics_propagation'; SELECT sum(hash(COLUMNS(*))) FROM"
            # Both pay for loading the ducklake extension, so that the difference is in opening and scanning.
            stock = self.bench.sql(f"{load('ducklake')}; ATTACH {catalog} AS lake (READ_ONLY); {scan} lake.orders")
            ours = self.bench.sql(f"{load('ducklake')}; {scan} rocklake_doctor.read('orders', catalog := {catalog})")
            if ours.output != stock.output:
                sys.exit("rocklake_doctor.read and DuckLake disagree about the rows")
            self.show(f"read every row of a table with {what}", ours)
            ratio = ours.call_seconds / stock.call_seconds
            self.judge("  within 1.2x of DuckLake's scan", f"{ratio:.2f}x of {stock.call_seconds:.3f} s", ratio <= 1.2)


def streamed(program: str, backend: str, metadata: str) -> Cost:
    cost = run([sys.executable, program, backend, metadata])
    rows, seconds = cost.output.split()
    return replace(cost, output=rows, call_seconds=float(seconds))


PARTS: dict[str, Callable[[Targets], None]] = {
    "verify": Targets.verify,
    "rocklake": Targets.rocklake,
    "lookups": Targets.lookups,
    "files": Targets.files,
    "s3": Targets.s3,
    "split": Targets.split,
    "scan": Targets.scan,
    "ducklake": Targets.ducklake,
    "data": Targets.data,
    "read": Targets.read,
    "copy": Targets.copy,
    "limited": memory.limited,
    "limited-plain": memory.limited_plain,
    "hundredfold": memory.hundredfold,
    "earlier": memory.earlier_release,
    "repair-s3": repairs.on_s3,
    "repair-lost": repairs.lost_files,
    "repair-large": repairs.large,
    "listing": listing.in_a_bucket,
    "footers": remote_footers.measure,
    "growth": large_analysis.growth,
    "diff": large_analysis.diff,
    "wal": large_wal.measure,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--quick", action="store_true", help="leave out ten times the usual size")
    parser.add_argument("--plain-tables", type=int, default=2000, help="in the plain DuckLake, each with 100 files")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--build", type=Path, default=ROOT / "build/release", help="where the extension and lake are")
    arguments = parser.parse_args()
    targets = Targets(Bench(arguments.build, arguments.repeats), arguments.quick, arguments.plain_tables)
    print(f"{os.cpu_count()} cores; idle DuckDB takes {targets.idle.seconds:.3f} s and {targets.idle.peak_mib:.0f} MiB")
    for part in arguments.parts:
        print(part, flush=True)
        PARTS[part](targets)
    sys.exit(f"{targets.missed} targets were missed" if targets.missed else 0)


if __name__ == "__main__":
    main()
