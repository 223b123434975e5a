"""A catalog that is wholly in 300 MB of WAL files, under a memory limit of a third of that."""

import sys
import tempfile
from pathlib import Path

import generated
from measure import CACHE, MIB, literal
from scorecard import Scorecard, verify_query

LIMIT_MB = 100


def measure(card: Scorecard) -> None:
    catalog = generated.rocklake(card.bench, 2000, 165_000, 2400, "--statistics", "--wal-only")
    if any(Path(catalog).glob("compacted/*")):
        sys.exit(f"{catalog} is not wholly in its WAL")
    size = sum(path.stat().st_size for path in Path(catalog, "wal").iterdir())
    queries = {
        "verify": verify_query(f"catalog := {literal(catalog)}, files := 'none'"),
        "scan": f"SELECT count(*), sum(hash(key, value, seq)) FROM slatedb_scan({literal(catalog)})",
    }
    for name, query in queries.items():
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            unlimited = card.bench.sql(query)
            limited = card.bench.sql(
                f"SET memory_limit = '{LIMIT_MB}MB'; SET temp_directory = {literal(scratch)}; {query}"
            )
        if limited.output != unlimited.output:
            sys.exit(f"{name} gives another result under a memory limit")
        card.show(
            f"{name} of a WAL of {size / 1e6:.0f} MB without a limit, {card.extra_mib(unlimited):.0f} MiB", unlimited
        )
        extra, slowdown = card.extra_mib(limited), limited.call_seconds / unlimited.call_seconds
        figure = f"{extra:.0f} MiB, in {slowdown:.1f}x the time"
        card.judge(f"  within memory_limit = '{LIMIT_MB}MB'", figure, extra * MIB <= LIMIT_MB * 1e6)
