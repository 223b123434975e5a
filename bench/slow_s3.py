"""Serves a directory as a read-only S3 bucket on loopback, with a delay before each answer.

The tests use moto. Here it would be measured instead of us: it reads a whole object to serve a range of it.
"""

import bisect
import json
import os
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPMessage
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

PAGE = 1000


def files_below(directory: str, prefix: str = "") -> Iterator[tuple[str, int]]:
    for entry in os.scandir(directory):
        if entry.is_dir():
            yield from files_below(entry.path, f"{prefix}{entry.name}/")
        else:
            yield prefix + entry.name, entry.stat().st_size


def listed(key: str, size: int) -> tuple[str, str]:
    """A key, and its entry in a listing."""
    modified = "<LastModified>2020-01-01T00:00:00Z</LastModified>"
    return key, f"<Contents><Key>{escape(key)}</Key><Size>{size}</Size>{modified}</Contents>"


def listing(objects: list[tuple[str, str]], query: dict[str, str]) -> bytes:
    prefix, entries = query.get("prefix", ""), list[str]()
    most = min(int(query.get("max-keys", PAGE)), PAGE)
    after = query.get("continuation-token") or query.get("start-after", "")
    position = bisect.bisect(objects, (max(prefix, after + "\0"), ""))
    end = bisect.bisect(objects, (prefix + chr(sys.maxunicode), ""))
    while position < end and len(entries) < most:
        after, entry = objects[position]
        position += 1
        if "delimiter" in query and (slash := after.find("/", len(prefix))) >= 0:
            entry = f"<CommonPrefixes><Prefix>{escape(after[: slash + 1])}</Prefix></CommonPrefixes>"
            after = after[: slash + 1] + chr(sys.maxunicode)
            position = bisect.bisect(objects, (after, ""))
        entries.append(entry)
    if position < end:
        entries.append(f"<NextContinuationToken>{escape(after)}</NextContinuationToken>")
    return f"<ListBucketResult>{''.join(entries)}</ListBucketResult>".encode()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Server"
    raw_requestline: bytes

    def parse_request(self) -> bool:
        """The library's own goes through its parser of e-mail, which would take most of the server's time."""
        self.command, self.path, self.request_version = self.raw_requestline.decode().split()
        self.headers = HTTPMessage()
        while line := self.rfile.readline().strip():
            name, _, value = line.decode().partition(":")
            self.headers.set_raw(name, value.strip())
        self.close_connection = self.headers["connection"] == "close"
        return True

    def start(self, status: int, length: int, *headers: tuple[str, str]) -> None:
        self.send_response_only(status)
        fixed = [("ETag", '"0"'), ("Last-Modified", "Wed, 01 Jan 2020 00:00:00 GMT"), ("Content-Length", str(length))]
        for name, value in [*fixed, *headers]:
            self.send_header(name, value)
        self.end_headers()

    def receive(self) -> tuple[str, dict[str, str]]:
        """Counts the request and waits out the delay. Returns its key and its query."""
        url = urlsplit(self.path)
        key, query = unquote(url.path).lstrip("/").partition("/")[2], dict(parse_qsl(url.query))
        area = (key or query.get("prefix", "")).partition("/")[0]
        with self.server.counting:
            self.server.counts[f"{area} {self.command if key else 'LIST'}"] += 1
        time.sleep(self.server.delay)
        return key, query

    def do_GET(self) -> None:
        key, query = self.receive()
        if not key:
            body = listing(self.server.objects(query.get("prefix", "")), query)
            self.start(200, len(body))
            self.wfile.write(body)
        elif (path := self.server.root / key).is_file():
            self.send_file(path)
        else:
            self.start(404, 0)

    do_HEAD = do_GET

    def send_file(self, path: Path) -> None:
        first, size = 0, path.stat().st_size
        if wanted := self.headers["range"]:
            first, last = map(int, wanted.removeprefix("bytes=").split("-"))
            length = min(last + 1, size) - first
            self.start(206, length, ("Content-Range", f"bytes {first}-{first + length - 1}/{size}"))
        else:
            self.start(200, length := size)
        if self.command == "GET" and length:
            with path.open("rb", buffering=0) as file:
                end = first + length
                while first < end and (
                    sent := os.sendfile(self.connection.fileno(), file.fileno(), first, end - first)
                ):
                    first += sent


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, root: Path, delay: float, handler: type[Handler] = Handler) -> None:
        super().__init__(("127.0.0.1", 0), handler)
        self.root = root
        self.delay = delay
        self.counts: Counter[str] = Counter()
        self.counting = threading.Lock()
        self.index = sorted(listed(key, size) for key, size in files_below(str(root)))

    def objects(self, prefix: str) -> list[tuple[str, str]]:
        """At least those under `prefix`, in order. Here they are all that existed at the start."""
        return self.index

    def handle_error(self, request: object, client_address: object) -> None:
        # A reader hangs up on read-ahead that it no longer needs.
        if not isinstance(sys.exc_info()[1], ConnectionError):
            raise


def serve(server: Server) -> None:
    """Prints the port. Each line of input prints and resets the request counts; the end of input stops the server."""
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    for _ in sys.stdin:
        print(json.dumps(server.counts), flush=True)
        server.counts.clear()


@dataclass(frozen=True)
class Started:
    process: "subprocess.Popen[str]"
    port: int

    @property
    def options(self) -> str:
        """The argument with which a call reaches it."""
        keys = "'access_key_id': 'bench', 'secret_access_key': 'bench'"
        return f"storage_options := MAP {{'endpoint': 'http://127.0.0.1:{self.port}', {keys}}}"

    def counts(self) -> dict[str, int]:
        """The requests since it was last asked."""
        assert self.process.stdout
        print(file=self.process.stdin, flush=True)
        return dict(json.loads(self.process.stdout.readline()))


@contextmanager
def started(program: str, *arguments: object) -> Iterator[Started]:
    """Runs a program that calls `serve`."""
    command = [sys.executable, program, *map(str, arguments)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        yield Started(process, int(process.stdout.readline()))


if __name__ == "__main__":
    serve(Server(Path(sys.argv[1]), float(sys.argv[2])))
