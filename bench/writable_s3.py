"""The server of slow_s3.py, which also stores what SlateDB's writer puts under catalog/."""

import sys
import tempfile
from pathlib import Path

import slow_s3

CATALOG = "catalog"


class Handler(slow_s3.Handler):
    def do_PUT(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        key, _ = self.receive()
        path = self.server.root / key
        path.parent.mkdir(exist_ok=True)
        # The writer only creates objects. A link makes each appear whole, and fails if it exists.
        with tempfile.NamedTemporaryFile(dir=self.server.root) as whole:
            whole.write(body)
            whole.flush()
            try:
                path.hardlink_to(whole.name)
                self.start(200, 0)
            except FileExistsError:
                self.start(412, 0)


class Server(slow_s3.Server):
    def objects(self, prefix: str) -> list[tuple[str, str]]:
        if not prefix.startswith(CATALOG):
            return super().objects(prefix)
        files = slow_s3.files_below(str(self.root / CATALOG), f"{CATALOG}/")
        return sorted(slow_s3.listed(key, size) for key, size in files if key.startswith(prefix))


if __name__ == "__main__":
    slow_s3.serve(Server(Path(sys.argv[1]), float(sys.argv[2]), Handler))
