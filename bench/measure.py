"""Generates catalogs, and measures whole processes on them."""

import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import slow_s3

ROOT = Path(__file__).resolve().parents[1]
CACHE = ROOT / "build/bench"
MIB = 1 << 20
# Not the script in .venv/bin, which starts Python first.
SHELL = Path(sysconfig.get_path("platlib"), "duckdb_cli/duckdb")


@dataclass(frozen=True)
class Lake:
    name: str
    tables: int
    flags: tuple[str, ...] = ()
    files_per_table: int = 100
    snapshots_per_table: int = 10

    @property
    def files(self) -> int:
        return self.tables * self.files_per_table

    @property
    def catalog(self) -> Path:
        return CACHE / self.name / "catalog"

    def mebibytes(self) -> float:
        return sum(path.stat().st_size for path in self.catalog.rglob("*.sst")) / MIB


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mib: float
    output: str
    # Without the start and end of the process, where that is known.
    call_seconds: float


def run(command: Sequence[str | Path]) -> Cost:
    cloud = ("AWS_", "AZURE_", "GOOGLE_", "ROCKLAKE_")
    environment = {name: text for name, text in os.environ.items() if not name.startswith(cloud)}
    launcher = [sys.executable, "-I", "-S", ROOT / "bench/launch.py"]
    done = subprocess.run([*map(str, launcher), *command], stdout=subprocess.PIPE, text=True, env=environment)
    output, _, figures = done.stdout.rstrip().rpartition("\n")
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{output}")
    seconds, cpu_seconds, peak_mib = map(float, figures.split())
    return Cost(seconds, cpu_seconds, peak_mib, output.strip(), seconds)


def cached(name: str, generate: Callable[[Path], object]) -> Path:
    """A directory that is generated on first use. It gets its name only once it is whole."""
    directory = CACHE / name
    if not directory.exists():
        print(f"generating {name}", file=sys.stderr)
        partial = CACHE / f"{name}.partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        generate(partial)
        partial.rename(directory)
    return directory


@dataclass(frozen=True)
class Bench:
    build: Path
    repeats: int

    def ready(self, lake: Lake) -> Path:
        """The catalog, generated on first use."""
        snapshots = lake.tables * lake.snapshots_per_table
        size = map(str, ["--tables", lake.tables, "--files", lake.files, "--snapshots", snapshots])
        cached(lake.name, lambda partial: run([self.build / "lake", "generate", partial, *size, *lake.flags]))
        return lake.catalog

    def median(self, once: Callable[[], Cost]) -> Cost:
        """The median times and the highest memory. A run of over a minute is not repeated."""
        costs = [once()]
        costs += [once() for _ in range(self.repeats - 1) if costs[0].seconds < 60]
        return Cost(
            statistics.median(cost.seconds for cost in costs),
            statistics.median(cost.cpu_seconds for cost in costs),
            max(cost.peak_mib for cost in costs),
            costs[-1].output,
            statistics.median(cost.call_seconds for cost in costs),
        )

    def sql(self, query: str) -> Cost:
        extension = literal(self.build / "rocklake_doctor.duckdb_extension")
        script = f"""SET autoinstall_known_extensions = false; LOAD {extension}; SET VARIABLE started = epoch_us(now());
            {query}; SELECT epoch_us(now()) - getvariable('started')"""

        def once() -> Cost:
            cost = run([SHELL, "-unsigned", "-list", "-noheader", "-c", script])
            output, _, microseconds = cost.output.rpartition("\n")
            return replace(cost, output=output, call_seconds=int(microseconds) / 1e6)

        return self.median(once)

    def floor(self, lake: Lake) -> Cost:
        return self.median(lambda: run([self.build / "lake", "floor", self.ready(lake)]))

    def rocklake(self, binary: str, lake: Lake, *command: str) -> Cost:
        def on_a_copy() -> Cost:
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                return run([binary, *command, "--catalog", shutil.copytree(self.ready(lake), Path(scratch, "copy"))])

        return self.median(on_a_copy)

    @contextmanager
    def on_s3(self, lake: Lake) -> Iterator[tuple[str, Callable[[], dict[str, int]]]]:
        """The arguments that reach the lake with 20 ms added to each request, and the requests of one run so far."""
        with slow_s3.started(slow_s3.__file__, self.ready(lake).parent, "0.02") as server:
            yield f"catalog := 's3://lake/catalog', {server.options}", server.counts


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"
