"""Serves a directory as a read-only S3 bucket on loopback, with a delay before each answer.

The tests use moto. Here it would be measured instead of us: it reads a whole object to serve a range of it.
"""

import bisect
import json
import os
import sys
import threading
import time
from collections import Counter
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

PAGE = 1000
ROOT, DELAY = Path(sys.argv[1]), float(sys.argv[2])
counts: Counter[str] = Counter()
counting = threading.Lock()


@cache
def objects() -> list[tuple[str, int]]:
    files = (os.path.join(directory, name) for directory, _, names in os.walk(ROOT) for name in names)
    return sorted((os.path.relpath(file, ROOT), os.path.getsize(file)) for file in files)


def listing(query: dict[str, str]) -> bytes:
    prefix, entries = query.get("prefix", ""), list[str]()
    after = query.get("continuation-token") or query.get("start-after", "")
    while (position := bisect.bisect(objects(), (max(prefix, after + "\0"), -1))) < len(objects()):
        key, size = objects()[position]
        if not key.startswith(prefix):
            break
        if len(entries) == PAGE:
            entries.append(f"<NextContinuationToken>{escape(after)}</NextContinuationToken>")
            break
        if "delimiter" in query and (slash := key.find("/", len(prefix))) >= 0:
            entries.append(f"<CommonPrefixes><Prefix>{escape(key[: slash + 1])}</Prefix></CommonPrefixes>")
            after = key[: slash + 1] + chr(sys.maxunicode)
        else:
            modified = "<LastModified>2020-01-01T00:00:00Z</LastModified>"
            entries.append(f"<Contents><Key>{escape(key)}</Key><Size>{size}</Size>{modified}</Contents>")
            after = key
    return f"<ListBucketResult>{''.join(entries)}</ListBucketResult>".encode()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def start(self, status: int, length: int, *headers: tuple[str, str]) -> None:
        self.send_response_only(status)
        fixed = [("ETag", '"0"'), ("Last-Modified", "Wed, 01 Jan 2020 00:00:00 GMT"), ("Content-Length", str(length))]
        for name, value in [*fixed, *headers]:
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        key, query = unquote(url.path).lstrip("/").partition("/")[2], dict(parse_qsl(url.query))
        area = (key or query.get("prefix", "")).partition("/")[0]
        with counting:
            counts[f"{area} {self.command if key else 'LIST'}"] += 1
        time.sleep(DELAY)
        if not key:
            body = listing(query)
            self.start(200, len(body))
            self.wfile.write(body)
        elif (ROOT / key).is_file():
            self.send_file(ROOT / key)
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
            with path.open("rb") as file:
                self.connection.sendfile(file, first, length)


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request: object, client_address: object) -> None:
        # A reader hangs up on read-ahead that it no longer needs.
        if not isinstance(sys.exc_info()[1], ConnectionError):
            raise


def main() -> None:
    """Prints the port. Each line of input prints and resets the request counts; the end of input stops the server."""
    server = Server(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    objects()
    print(server.server_port, flush=True)
    for _ in sys.stdin:
        print(json.dumps(counts), flush=True)
        counts.clear()


if __name__ == "__main__":
    main()
