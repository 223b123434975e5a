"""Damages each storage object of a RockLake catalog in turn, salvages it, and compares the copy with the sound catalog.

Run as a script, it prints the score on the lakes that the real server wrote.
"""

import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

import duckdb
import server_lakes
import support

LAKES = [
    "sound",
    "inlined",
    "maintained",
    "maintained+collected",
    "shared/encrypted",
    "shared/maintained",
    "shared/maintained+collected",
]
KEYS = "SELECT key, value FROM slatedb_scan(?, encryption_key := ?)"
STORED = """
SELECT coalesce(table_id, owner), key, decoded::VARCHAR
FROM rocklake_scan('', catalog := $1, encryption_key := $2)
LEFT JOIN (
    SELECT table_id AS owner, decoded ->> 'data_file_id' AS file
    FROM rocklake_scan('data_file/', catalog := $1, encryption_key := $2)
) ON entity = 'ducklake_delete_file' AND file = (decoded ->> 'data_file_id')
WHERE coalesce(end_snapshot > $3, true) AND entity IN (
    'ducklake_table', 'ducklake_column', 'ducklake_data_file', 'ducklake_delete_file',
    'inlined_insert', 'inlined_delete')"""
SALVAGE = (
    """FROM rocklake_copy(?, catalog := ?, data_root := ?, encryption_key := ?, salvage := true, confirm := true)"""
)


def flipped(content, position):
    return content[:position] + bytes([content[position] ^ 0x10]) + content[position + 1 :]


HARMS = {
    "removed": lambda content: None,
    "emptied": lambda content: b"",
    "flipped in the middle": lambda content: flipped(content, len(content) // 2),
    "flipped at the end": lambda content: flipped(content, len(content) - 20),
}


def cases(catalog):
    """Each is a label, and the new bytes of some files, or None to remove them."""
    for directory in ("manifest", "wal", "compacted"):
        for path in sorted(catalog.glob(f"{directory}/*")):
            for harm, apply in HARMS.items():
                yield f"{directory}/{path.name} {harm}", {path: apply(path.read_bytes())}
    for harm, apply in HARMS.items():
        yield f"every manifest {harm}", {path: apply(path.read_bytes()) for path in catalog.glob("manifest/*")}


def collect_garbage(connection, lake):
    """As SlateDB does in the end: only the files in use stay, and the WAL file at the replay point."""
    replay_point = support.row(connection, "FROM slatedb_info(?)", lake / "catalog")["replay_after_wal_id"]
    for unused in support.rows(connection, "FROM slatedb_objects(?) WHERE NOT in_use", lake / "catalog"):
        if (unused["kind"], unused["id"]) != ("wal", str(replay_point)):
            Path(unused["path"]).unlink()
    return lake


class Judge:
    def __init__(self, connection, lake, key=None):
        self.db, self.catalog, self.data, self.key = connection, lake / "catalog", lake / "data", key
        self.copy = lake.with_name(f"{lake.name}-copy")
        inspected = "SELECT retention.retain_from FROM rocklake_inspect(catalog := ?, encryption_key := ?)"
        self.floor = support.row(connection, inspected, self.catalog, key)["retain_from"] or 0
        self.keys, self.tables = self.read(self.catalog)
        self.sound_report = self.salvage()
        self.doubts = self.doubts_in(self.sound_report)

    def read(self, catalog):
        """Every key, and by table the stored rows that decide which rows it has at retained snapshots."""
        tables = {}
        for table_id, *row in self.db.execute(STORED, [str(catalog), self.key, self.floor]).fetchall():
            tables.setdefault(table_id, set()).add(tuple(row))
        tables.pop(None, None)
        return self.db.execute(KEYS, [str(catalog), self.key]).fetchall(), tables

    def salvage(self):
        shutil.rmtree(self.copy, ignore_errors=True)
        return support.rows(self.db, SALVAGE, self.copy, self.catalog, self.data, self.key)

    @staticmethod
    def doubts_in(report):
        return {(each["table_id"], doubt) for each in report for doubt in each["uncertain"] + each["lost"]}

    def outcome(self, changes):
        originals = {path: path.read_bytes() for path in changes}
        try:
            for path, content in changes.items():
                path.unlink() if content is None else path.write_bytes(content)
            before = support.tree(self.catalog)
            report = self.salvage()
            assert support.tree(self.catalog) == before, "the source was changed"
            return self.verdict(report)
        except duckdb.Error as error:
            return f"failed: {error}"
        finally:
            for path, content in originals.items():
                path.write_bytes(content)

    def verdict(self, report):
        keys, tables = self.read(self.copy)
        # The faults that the sound catalog has too say nothing of the salvage.
        named = {table_id for table_id, _ in self.doubts_in(report) - self.doubts}
        listed = {each["table_id"] for each in report}
        changed = {own for own in self.tables.keys() | tables.keys() if self.tables.get(own) != tables.get(own)}
        unnamed = {own for own in changed if (own if own in listed else None) not in named}
        is_noticed = report[0]["notes"] != self.sound_report[0]["notes"]
        if unnamed:
            return f"wrong: tables {unnamed} differ" if is_noticed else "unnoticed"
        if changed:
            return "named"
        if keys == self.keys:
            return "identical but doubted" if named else "identical"
        if not named and is_noticed:
            return "wrong: other keys, without a doubt"
        return "same rows but doubted" if named - {None} else "same rows"


def lake_called(connection, name, directory):
    """One of test/lakes, `shared/<name>` for one of ../shared/catalogs, and either with `+collected`."""
    plain_name = name.removesuffix("+collected")
    if plain_name.startswith("shared/"):
        lake = support.unpack(plain_name.removeprefix("shared/"), directory)
    else:
        lake = server_lakes.copy(plain_name, directory)
    return lake if name == plain_name else collect_garbage(connection, lake)


def main():
    score = Counter()
    with tempfile.TemporaryDirectory() as scratch, support.connect() as connection:
        for number, name in enumerate(sys.argv[1:] or LAKES):
            lake = lake_called(connection, name, Path(scratch, str(number)))
            judge = Judge(connection, lake, support.key_of(lake.name))
            for label, changes in cases(judge.catalog):
                outcome = judge.outcome(changes)
                score[outcome.partition(":")[0]] += 1
                if outcome not in ("identical", "same rows", "named"):
                    print(name, label, outcome, flush=True)
    print(dict(score))


if __name__ == "__main__":
    main()
