"""How many footers a second verify reads at 20 ms a request, against what the server can answer at all."""

import selectors
import socket
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import duckdb
import slow_s3
from measure import cached, literal
from plain_lake import CONFIG, load
from scorecard import Scorecard, verify_query

FILES = 10_000
WANTED_PER_SECOND = 2000
# A bare client also leaves the server more of the cores.
SHARE_OF_LIMIT = 0.8
BARE_CONNECTIONS = 128


def write_lake(directory: Path) -> None:
    with duckdb.connect(config=CONFIG) as db:
        db.execute(f"SET enable_progress_bar = false; {load('ducklake')}")
        db.execute(
            f"ATTACH {literal(f'ducklake:{directory}/metadata')} AS lake (DATA_PATH {literal(directory / 'data')})"
        )
        db.execute("CREATE TABLE lake.events (part INT, id BIGINT, note VARCHAR, amount DOUBLE)")
        db.execute("ALTER TABLE lake.events SET PARTITIONED BY (part)")
        for first in range(0, FILES * 20, 2000):
            db.execute(
                "INSERT INTO lake.events SELECT n // 20, n, md5(n::TEXT), n / 4 FROM range(?, ?) AS numbers(n)",
                [first, first + 2000],
            )


def measure(card: Scorecard) -> None:
    def generate(directory: Path) -> None:
        write_lake(directory)
        source = f"catalog := {literal(f'ducklake:{directory}/metadata')}"
        copy = f"CALL rocklake_copy({literal(directory / 'catalog')}, {source}, confirm := true)"
        replace(card.bench, repeats=1).sql(copy)

    lake = cached(f"footers-{FILES}", generate)
    catalogs = {"RockLake": lake / "catalog", "DuckLake": f"ducklake:{lake / 'metadata'}"}
    with slow_s3.started(slow_s3.__file__, lake, "0.02") as server:
        limit = limit_of_server(server.port, lake)
        print(f"{'':9}the server answers a bare client {limit:,.0f} times a second", flush=True)
        for kind, catalog in catalogs.items():
            arguments = f"catalog := {literal(catalog)}, data_root := 's3://lake/data', {server.options}"
            listed = card.bench.sql(verify_query(arguments))
            server.counts()
            read = card.bench.sql(verify_query(f"{arguments}, files := 'footers'"))
            requests = server.counts()["data GET"] // card.bench.repeats
            rate = FILES / (read.call_seconds - listed.call_seconds)
            target = f"footers of {kind}: {WANTED_PER_SECOND:,} a second, or {SHARE_OF_LIMIT:.0%} of that"
            figure = f"{rate:,.0f}, each {(read.cpu_seconds - listed.cpu_seconds) / FILES * 1e6:.0f} µs of CPU"
            card.judge(target, figure, rate >= min(WANTED_PER_SECOND, SHARE_OF_LIMIT * limit))
            card.judge("  with one request each", f"{requests:,} for {FILES:,}", requests == FILES)


def limit_of_server(port: int, lake: Path) -> float:
    """Requests a second, from a client that asks for each Parquet file and looks only for the end of the answer."""
    files = list(lake.glob("data/**/*.parquet"))
    request = "GET /lake/{} HTTP/1.1\r\nHost: bench\r\nRange: bytes=0-65535\r\n\r\n"
    unsent = [request.format(quote(str(file.relative_to(lake)))).encode() for file in files]
    with selectors.DefaultSelector() as selector, ExitStack() as connections:
        started = time.perf_counter()
        for _ in range(BARE_CONNECTIONS):
            connection = connections.enter_context(socket.create_connection(("127.0.0.1", port)))
            selector.register(connection, selectors.EVENT_READ, connection)
            connection.sendall(unsent.pop())
        while selector.get_map():
            for ready, _ in selector.select():
                if not ready.data.recv(1 << 16).endswith(b"PAR1"):
                    continue
                if unsent:
                    ready.data.sendall(unsent.pop())
                else:
                    selector.unregister(ready.data)
        return len(files) / (time.perf_counter() - started)
