"""A real client in a process of its own, which damaged files may crash or hang."""

import json
import os
import select
import subprocess
import sys
from pathlib import Path

import plain_lakes
from rocklake_server import CLIENT
from support import literal

SECONDS_TO_ANSWER = 60
FAILED = "failed"

# One request a line. After an error it attaches anew, as an operator would.
PROGRAM = """
import json, sys
import duckdb
CONFIG = {"autoinstall_known_extensions": "false", "allow_unsigned_extensions": "true", "threads": 1}
db = None
def detach():
    global db
    if db:
        db.close()
    db = None
for line in sys.stdin:
    setup, statements, keeps_connection = json.loads(line)
    answers = []
    for statement in statements:
        try:
            if db is None:
                db = duckdb.connect(config=CONFIG)
                # A slow query would print its progress among the answers.
                db.execute("SET enable_progress_bar = false")
                db.execute(setup)
        except Exception:
            answers += ["failed"] * (len(statements) - len(answers))
            detach()
            break
        try:
            answers.append(db.execute(statement).fetchall())
        except Exception as error:
            answers.append("failed")
            if keeps_connection or isinstance(error, (duckdb.FatalException, duckdb.InternalException)):
                detach()
    if not keeps_connection:
        detach()
    print(json.dumps(answers, default=str), flush=True)
"""


class Client:
    """`site` holds another release of DuckDB."""

    def __init__(self, directory, site=""):
        self.directory, self.site, self.process = directory, str(site), None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.process.kill()
            self.process.communicate()
        self.process = None

    def ask(self, setup, statements, keeps_connection=False):
        """Each statement's rows, or FAILED."""
        self.process = self.process or subprocess.Popen(
            [sys.executable, "-c", PROGRAM],
            env={**os.environ, "PYTHONPATH": self.site},
            cwd=self.directory,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )
        print(json.dumps([setup, statements, keeps_connection]), file=self.process.stdin, flush=True)
        is_ready = select.select([self.process.stdout], [], [], SECONDS_TO_ANSWER)[0]
        if reply := is_ready and self.process.stdout.readline():
            return json.loads(reply)
        self.__exit__()
        return [FAILED] * len(statements)


def attach_plain(metadata, options):
    extension = plain_lakes.extension_file("ducklake")
    return f"LOAD {literal(extension)}; ATTACH {literal(f'ducklake:{metadata}')} AS lake ({options}); USE lake"


def attach_server(server, inlined_rows=0):
    address = f"host=127.0.0.1 port={server.port} dbname=rocklake"
    extensions = [next(Path(CLIENT).rglob(f"{name}.duckdb_extension")) for name in ("ducklake", "postgres_scanner")]
    return "".join(f"LOAD {literal(extension)}; " for extension in extensions) + (
        f"SET ducklake_max_retry_count = 0; ATTACH 'ducklake:postgres:{address}'"
        f" AS lake (DATA_PATH 'data/', DATA_INLINING_ROW_LIMIT {inlined_rows}); USE lake"
    )


def probes(client, setup, table):
    """A scan of the table, and the filters, NULL tests, minima and maxima that its statistics take part in."""
    queries = [f"SELECT count(*), sum(hash(t::VARCHAR)) FROM {table} AS t", f"SELECT count(*) FROM {table}"]
    (described,) = client.ask(setup, [f"DESCRIBE {table}"])
    names = [name for name, kind, *_ in described if not kind.endswith("]") and "STRUCT" not in kind]
    ends = [f"SELECT min({name})::VARCHAR, max({name})::VARCHAR FROM {table}" for name in names]
    counting = f"SELECT count(hash(t::VARCHAR)) FROM {table} AS t WHERE"
    for name, (values,) in zip(names, client.ask(setup, ends), strict=True):
        queries += [f"SELECT min({name})::VARCHAR, max({name})::VARCHAR FROM {table}", f"{counting} {name} IS NULL"]
        queries += [f"{counting} {name} = {literal(value)}" for value in values if value is not None]
    return queries
