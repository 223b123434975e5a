"""Runs the parts of a footer or data check on an executor, and retries those that fail."""

import math
import re
import time
import uuid
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any, Literal

from ._connecting import connect
from ._merging import Merger, Row

SOURCE = ["catalog", "data_root", "metadata_schema", "encryption_key", "storage_options", "timeout_ms", "checkpoint"]
SELECTION = ["checks", "skip_checks", "tables", "table_ids", "since_snapshot"]
# The classes of error that another attempt would meet again.
LASTING = re.compile(r"rocklake: (bad_argument|encrypted|unsupported_format):")
PAUSE_SECONDS = 0.5
# They read footers and one column, and so are far quicker than the others.
PARTS_TO_A_ROW_ID_PART = 4


@dataclass(frozen=True)
class Verified:
    """The findings of one snapshot, each with the columns of `rocklake_verify`, the gravest first."""

    snapshot: int
    findings: list[Row]


class PartFailed(Exception):
    """A part could not be checked, so there is no result. `__cause__` is its last error."""


@dataclass(frozen=True)
class Task:
    name: str
    # These hold secrets, and an executor may log a task that fails.
    arguments: Row = field(repr=False)
    config: Row = field(repr=False)
    failures: int = 0
    # Dask would answer a task that it has seen before with what it remembers.
    run_id: uuid.UUID = field(default_factory=uuid.uuid4)


def verify_in_parts(
    executor: Executor | Callable[[], Executor],
    parts: int,
    *,
    files: Literal["footers", "data"] = "footers",
    at_snapshot: int | None = None,
    max_per_check: int = 1000,
    retries: int = 3,
    config: Row | None = None,
    **arguments: Any,
) -> Verified:
    """Checks one snapshot as `rocklake_verify` does, and shares the reading of its files among `parts` tasks.

    `executor` may be a function that makes one. It is then called again if the executor breaks, as a process pool does
    when a worker dies. `arguments` name the lake and select checks and tables. `config` is for each task's DuckDB.
    """
    if unknown := sorted(arguments.keys() - {*SOURCE, *SELECTION}):
        raise TypeError(f"verify_in_parts takes no {unknown[0]}. It passes on {', '.join(SOURCE + SELECTION)}.")
    if files not in ("footers", "data"):
        raise ValueError(f"files is {files!r}. Give 'footers' or 'data'; the other depths have no parts.")
    if parts < 1 or retries < 0 or max_per_check < 0:
        raise ValueError("parts must be at least 1, and retries and max_per_check at least 0.")
    config = {"autoinstall_known_extensions": False, **(config or {})}
    source = {name: arguments.get(name) for name in SOURCE}
    latest = call("rocklake_inspect", source | {"at_snapshot": at_snapshot, "skip_counts": True}, config)[
        "latest_snapshot"
    ]
    snapshot = latest if at_snapshot is None else at_snapshot
    arguments |= {"files": files, "at_snapshot": snapshot, "max_per_check": max_per_check}

    tasks = [Task(f"part {part}", arguments | {"part": part}, config) for part in shares(parts)]
    if files == "data":
        for part in shares(math.ceil(parts / PARTS_TO_A_ROW_ID_PART)):
            tasks.append(Task(f"part {part} of the row ids", arguments | {"part": part, "row_ids": True}, config))
    # It comes last, so that it also reads what a compaction has meanwhile put in the place of the parts' files.
    closing = Task("the check of the catalog", arguments | {"since_snapshot": latest}, config)

    merger = Merger(max_per_check)
    runner = Runner(executor, retries)
    try:
        runner.run(tasks, merger.add)
        runner.run([closing], merger.add)
    finally:
        runner.close()
    return Verified(snapshot, merger.findings())


def shares(count: int) -> list[str]:
    return [f"{number}/{count}" for number in range(1, count + 1)]


def call(function: str, arguments: Row, config: Row) -> Row:
    """The one row of a function."""
    given = {name: value for name, value in arguments.items() if value is not None}
    values = [str(value) if isinstance(value, PurePath) else value for value in given.values()]
    query = f"FROM {function}({', '.join(f'{name} := ?' for name in given)})"
    with connect(config=config) as connection:
        cursor = connection.execute("SET enable_progress_bar = false").execute(query, values)
        (row,) = cursor.fetchall()
        return {column[0]: value for column, value in zip(cursor.description, row, strict=True)}


def check_part(task: Task) -> Row:
    time.sleep(PAUSE_SECONDS * task.failures**2)
    return call("rocklake_verify_part", task.arguments, task.config)


class Runner:
    def __init__(self, executor: Executor | Callable[[], Executor], retries: int) -> None:
        self.make = None if isinstance(executor, Executor) else executor
        self.executor = executor if isinstance(executor, Executor) else executor()
        self.retries = retries
        self.running: dict[Future[Row], Task] = {}

    def run(self, tasks: list[Task], take: Callable[[Row], None]) -> None:
        waiting = list(tasks)
        # A break fails every task, whichever caused it. So it counts against the run, until a task gets done.
        breaks = 0
        while waiting or self.running:
            try:
                while waiting:
                    self.running[self.executor.submit(check_part, waiting[0])] = waiting[0]
                    del waiting[0]
                for future in wait(self.running, return_when=FIRST_COMPLETED).done:
                    if retry := self.settle(future, take):
                        waiting.append(retry)
                    else:
                        breaks = 0
            except BrokenExecutor as error:
                breaks += 1
                waiting = [*self.running.values(), *waiting]
                self.replace_executor(error, breaks)

    def settle(self, future: Future[Row], take: Callable[[Row], None]) -> Task | None:
        """Hands on the result, or returns the task for another attempt."""
        try:
            result = future.result()
        except BrokenExecutor:
            raise
        except Exception as error:
            task = self.running.pop(future)
            if task.failures >= self.retries or LASTING.search(str(error)):
                raise PartFailed(f"{task.name} failed, on attempt {task.failures + 1}: {error}") from error
            return replace(task, failures=task.failures + 1)
        del self.running[future]
        take(result)
        return None

    def replace_executor(self, error: BrokenExecutor, breaks: int) -> None:
        if self.make is None:
            raise PartFailed(
                "the executor broke, as a process pool does when a worker dies. To have it replaced, pass a function "
                "that makes one, such as lambda: ProcessPoolExecutor(8)."
            ) from error
        if breaks > self.retries:
            raise PartFailed(
                f"the executor broke {breaks} times without finishing a part. If its workers run out of memory, "
                "use more parts, or pass config={'memory_limit': '1GB'}."
            ) from error
        self.close()
        self.executor = self.make()

    def close(self) -> None:
        for future in self.running:
            future.cancel()
        self.running.clear()
        if self.make is not None:
            self.executor.shutdown()
