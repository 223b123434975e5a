"""Generates lakes of real Parquet files, as a RockLake catalog and as a plain DuckLake, with and without faults."""

import json
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from measure import Bench, cached, literal, run

ROWS_IN_A_FILE = 3
TYPES = ["int64", "varchar", "float64"]

Step = dict[str, object] | str


@dataclass(frozen=True)
class Shape:
    tables: int
    files: int
    columns: int

    def __str__(self) -> str:
        return f"{self.tables}x{self.files // self.tables}x{self.columns}"

    def creations(self) -> list[Step]:
        columns = [[f"c{number}", TYPES[number % len(TYPES)]] for number in range(self.columns)]
        return [{"create_table": ["main", f"t{number}", columns]} for number in range(self.tables)]

    def commits(self, kind: str) -> list[Step]:
        """One for each file, to the tables in turn."""
        return [{kind: [f"t{number % self.tables}", ROWS_IN_A_FILE]} for number in range(self.files)]


@dataclass(frozen=True)
class Place:
    """A catalog as the functions take it, and its data root."""

    catalog: str
    data: Path

    @property
    def is_plain(self) -> bool:
        return self.catalog.startswith("ducklake:")

    @property
    def kind(self) -> str:
        return "DuckLake" if self.is_plain else "RockLake"

    @property
    def arguments(self) -> str:
        return f"catalog := {literal(self.catalog)}, data_root := {literal(self.data)}"

    def copied_to(self, directory: Path) -> "Place":
        """Another catalog of the same files."""
        if self.is_plain:
            return replace(self, catalog=f"ducklake:{shutil.copy(self.catalog.removeprefix('ducklake:'), directory)}")
        return replace(self, catalog=str(shutil.copytree(self.catalog, directory / "catalog")))


class Lakes:
    def __init__(self, bench: Bench) -> None:
        self.bench = replace(bench, repeats=1)

    def builder(self, *arguments: str | Path, given: object) -> None:
        subprocess.run([self.bench.build / "lake", *arguments], input=json.dumps(given), text=True, check=True)

    def built(self, name: str, steps: Callable[[], list[Step]]) -> Place:
        directory = cached(f"repairs/{name}", lambda partial: self.builder("build", partial, given=steps()))
        return Place(str(directory / "catalog"), directory / "data")

    def sound(self, shape: Shape) -> Place:
        return self.built(f"sound-{shape}", lambda: shape.creations() + shape.commits("insert"))

    def without_statistics(self, shape: Shape) -> Place:
        steps = [*shape.creations(), *shape.commits("insert"), "lose_file_statistics"]
        return self.built(f"bare-{shape}", lambda: steps)

    def lost_commits(self, shape: Shape) -> Place:
        return self.built(f"lost-{shape}", lambda: shape.creations() + shape.commits("lose_insert"))

    def one_lost_commit(self, shape: Shape) -> Place:
        step: Step = {"lose_files_beside_one": ["t0", shape.files, ROWS_IN_A_FILE]}
        return self.built(f"beside-{shape}", lambda: [*shape.creations(), step])

    def plain(self, shape: Shape, *emptied: str) -> Place:
        """A copy of the sound lake in a DuckDB file, without the rows of these tables."""
        sound = self.sound(shape)

        def generate(directory: Path) -> None:
            metadata = directory / "metadata"
            copy = f"FROM rocklake_copy({literal(f'ducklake:{metadata}')}, {sound.arguments}, confirm := true)"
            deletes = "; ".join(f"DELETE FROM lake.ducklake_{table}" for table in emptied)
            self.bench.sql(f"{copy}; ATTACH {literal(metadata)} AS lake; {deletes}")

        directory = cached("-".join([f"repairs/plain-{shape}", *emptied]), generate)
        return Place(f"ducklake:{directory / 'metadata'}", sound.data)

    def files_gone(self, place: Place) -> tuple[Place, str]:
        """The lake with a data root that holds only one of its files, and a query for the paths of the others."""

        def generate(directory: Path) -> None:
            kept, *gone = sorted(path.relative_to(place.data) for path in place.data.rglob("*.parquet"))
            (directory / "data" / kept).parent.mkdir(parents=True)
            shutil.copy(place.data / kept, directory / "data" / kept)
            (directory / "gone.csv").write_text("path\n" + "".join(f"{path}\n" for path in gone))

        directory = cached(f"repairs/gone-{place.data.parent.name}", generate)
        return replace(place, data=directory / "data"), f"SELECT list(path) FROM {literal(directory / 'gone.csv')}"

    def with_long_wal(self, wal_files: int) -> Path:
        """A catalog of 200 tables, two of which lack their entry in the index of tables."""

        def generate(directory: Path) -> None:
            size = ["--tables", "200", "--files", "20000", "--snapshots", "2000"]
            # Each of the two writers leaves a fence, and the second one commit.
            run([self.bench.build / "lake", "generate", directory, *size, "--wal-commits", str(wal_files - 3)])
            deletes = [[f"fc{table_id:016x}", None] for table_id in (30, 31)]
            self.builder("edit", directory / "catalog", "--wal-only", given=deletes)

        return cached(f"repairs/wal-{wal_files}", generate)
