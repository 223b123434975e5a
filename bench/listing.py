"""Listing a bucket at 20 ms a request, against one page at a time.

Run as a program, with a file of keys and sizes, this is the bucket. With `--no-start-after` it refuses that.
"""

import random
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import generated
import slow_s3
from measure import CACHE, literal
from scorecard import Scorecard, verify_query

OBJECTS = 200_000
# Verify has no finding for a file of this ending.
ENDING = ".parquet.crc"
START_MS = 0x0198A3F20000
FILES_OF_CATALOG = """
    SELECT 'data/' || coalesce(s.path, '') || t.path || f.path, f.file_size_bytes
    FROM (
        SELECT table_id, path, file_size_bytes FROM rocklake_table('data_file', catalog := {0})
        UNION SELECT table_id, path, file_size_bytes FROM rocklake_table('delete_file', catalog := {0})
    ) AS f
    JOIN rocklake_table('table', catalog := {0}) AS t USING (table_id)
    JOIN rocklake_table('schema', catalog := {0}) AS s USING (schema_id)"""


def name_at(milliseconds: int, chance: random.Random) -> str:
    return f"ducklake-{uuid.UUID(int=milliseconds << 80 | 7 << 76 | chance.getrandbits(76))}{ENDING}"


def steady(number: int, chance: random.Random) -> str:
    return name_at(START_MS + number * 6000, chance)


def in_loads(number: int, chance: random.Random) -> str:
    """Each load writes 10,000 files in a minute, a week after the last."""
    return name_at(START_MS + number // 10_000 * 7 * 86_400_000 + chance.randrange(60_000), chance)


def by_day(number: int, chance: random.Random) -> str:
    day = number * 5 * 12 * 28 // OBJECTS
    return f"year={2020 + day // 336}/month={day // 28 % 12 + 1}/day={day % 28 + 1}/{steady(number, chance)}"


LAYOUTS: dict[str, Callable[[int, random.Random], str]] = {
    "one directory": steady,
    "one directory, in 20 loads": in_loads,
    "a partition a day": by_day,
}


def in_a_bucket(card: Scorecard) -> None:
    catalogs = {
        "RockLake": generated.usual_rocklake(card.bench),
        "DuckLake": generated.ducklake(2000, 10, 10, 1),
    }
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        keys = Path(scratch, "keys")
        for kind, catalog in catalogs.items():
            card.measured(f"COPY ({FILES_OF_CATALOG.format(literal(catalog))}) TO {literal(keys)} (HEADER false)")
            judge_listing(card, f"{kind}'s 2,000 tables", catalog, keys)
        for layout, name_of in LAYOUTS.items():
            chance = random.Random(1)
            with keys.open("w") as file:
                file.writelines(f"data/main/events/{name_of(number, chance)},1\n" for number in range(OBJECTS))
            judge_listing(card, layout, without_files(card), keys)


def without_files(card: Scorecard) -> str:
    return generated.rocklake(card.bench, 1, 0, 2)


def judge_listing(card: Scorecard, what: str, catalog: str, keys: Path) -> None:
    unlisted = card.measured(verify_query(f"catalog := {literal(catalog)}, files := 'none'")).call_seconds
    seconds, requests = [], []
    for flags in (["--no-start-after"], []):
        with slow_s3.started(__file__, keys, *flags) as server:
            cost = card.bench.sql(
                verify_query(f"catalog := {literal(catalog)}, data_root := 's3://lake/data', {server.options}")
            )
            seconds.append(cost.call_seconds - unlisted)
            requests.append(sum(server.counts().values()) // card.bench.repeats)
    gain = seconds[0] / seconds[1]
    figure = f"{gain:.1f}x: {seconds[1]:.2f} s against {seconds[0]:.2f} s"
    card.judge(f"list {what}: 3x faster than page by page", figure, gain >= 3)
    card.judge(
        "  in at most twice the requests", f"{requests[1]} against {requests[0]}", requests[1] <= 2 * requests[0]
    )


def keys_in(path: str) -> Iterator[tuple[str, int]]:
    with open(path) as lines:
        for line in lines:
            key, _, size = line.rpartition(",")
            yield key, int(size)


class WithoutStartAfter(slow_s3.Handler):
    def do_GET(self) -> None:
        if "start-after=" in self.path:
            self.start(400, 0)
        else:
            super().do_GET()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty:
        server = slow_s3.Server(Path(empty), 0.02, WithoutStartAfter if sys.argv[2:] else slow_s3.Handler)
        server.index = sorted(slow_s3.listed(key, size) for key, size in keys_in(sys.argv[1]))
        slow_s3.serve(server)
