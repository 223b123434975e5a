"""Writes small Slap stores for tests: Erlang terms, stream and KV rows, and Yjs updates."""

import json
import struct
from collections import Counter, defaultdict

import support
from support import varint

PART_BYTES = 262_144


class Atom(str):
    pass


def etf(term):
    return b"\x83" + encode(term)


def encode(term):
    """Text becomes a binary, except as an Atom or a map's key."""
    if term is None or isinstance(term, bool):
        return encode(Atom({None: "nil", True: "true", False: "false"}[term]))
    if isinstance(term, Atom):
        return bytes([119, len(term)]) + term.encode()
    if isinstance(term, int):
        digits = abs(term).to_bytes((abs(term).bit_length() + 7) // 8, "little")
        return bytes([97, term]) if 0 <= term < 256 else bytes([110, len(digits), term < 0]) + digits
    if isinstance(term, str | bytes):
        return b"m" + struct.pack(">I", len(raw(term))) + raw(term)
    if isinstance(term, tuple):
        return bytes([104, len(term)]) + b"".join(map(encode, term))
    if isinstance(term, list):
        return (b"l" + struct.pack(">I", len(term)) + b"".join(map(encode, term)) if term else b"") + b"j"
    pairs = (encode(Atom(key) if isinstance(key, str) else key) + encode(value) for key, value in term.items())
    return b"t" + struct.pack(">I", len(term)) + b"".join(pairs)


def raw(text):
    return text.encode() if isinstance(text, str) else text


def record(tag, version=1, **fields):
    return etf((Atom(tag), version, fields))


def key(type_byte, *numbers):
    return struct.pack(f">B{len(numbers)}Q", type_byte, *numbers)


def part_key(sid, offset, part=0):
    return key(4, sid, offset) + struct.pack(">H", part)


def kv_key(partition, row_key):
    return struct.pack(">H", len(raw(partition))) + raw(partition) + raw(row_key)


def offset_text(offset):
    return f"{0:016}_{offset:016}"


def capture(source, target, offset, start=0, depth=1):
    ends = {"source": (Atom("identity"), source), "target": (Atom("identity"), target)}
    return {**ends, "start": start, "offset": offset, "depth": depth, "content_type": "text/plain", "closed": False}


class Store:
    """Each cluster's rows are gathered first, and `write` commits each shard as one batch."""

    def __init__(self, directory, **shard_counts):
        self.directory, self.shard_counts = directory, shard_counts or {"streams": 1}
        self.rows, self.sids = defaultdict(dict), Counter()

    def put(self, stored_key, value, shard=0, cluster="streams"):
        self.rows[cluster, shard][stored_key] = value

    def kv(self, partition, row_key, value, shard=0, cluster="kv"):
        self.put(kv_key(partition, row_key), raw(value), shard, cluster)

    def stream(self, path, messages=(), shard=0, first=0, trim=None, cluster="streams", **meta):
        """Returns the stream's identity."""
        self.sids[cluster, shard] += 1
        sid, offset, rows = self.sids[cluster, shard], first, self.rows[cluster, shard]
        for message in map(raw, messages):
            for part, start in enumerate(range(0, len(message), PART_BYTES)):
                rows[part_key(sid, offset, part)] = message[start : start + PART_BYTES]
            offset += 4 + len(message)
        rows[b"\x00next_sid"] = struct.pack(">Q", 1_000_001)
        rows[b"\x01" + raw(path)] = record("meta", 2, sid=sid, **meta)
        rows[key(2, sid)] = record("tail", next_offset=offset, last_access_ms=1_790_000_000_000)
        if trim:
            rows[key(7, sid)] = struct.pack(">Q", trim)
        return {"path": path, "shard": shard, "sid": sid}

    def fork(self, path, source, offset, messages=(), shard=0, start=0, depth=1):
        target = {"path": path, "shard": shard, "sid": self.sids["streams", shard] + 1}
        taken = capture(source, target, offset, start, depth)
        self.put(key(13, source["sid"], shard, target["sid"]), record("capture", **taken), source["shard"])
        if start < offset:
            self.put(key(14, source["sid"], start, shard, target["sid"]), b"", source["shard"])
        fields = {"capture": (Atom("capture"), taken), "source_placement_key": source["path"], "sub_offset": 0}
        return self.stream(path, messages, shard, offset, start, creation=(Atom("reference"), fields))

    def log(self, base, entries=(), snapshot=None, control=("ordinary", "ready"), index=(), **updates):
        """`snapshot` is an offset and its bytes; the entries then start there. Returns the updates' identity."""
        offset, index = 0, list(index)
        if control:
            self.stream(f"{base}/.control", [json.dumps(dict(zip(("kind", "status"), control, strict=True)))])
        if snapshot:
            offset, state = snapshot
            self.stream(f"{base}/.snapshots/{offset_text(offset)}_snapshot", [state], closed=True)
            index.insert(0, json.dumps({"snapshotOffset": offset_text(offset), "createdAt": 1_790_000_000_000}))
        self.stream(f"{base}/.index", index)
        return self.stream(f"{base}/.updates", entries, first=offset, trim=offset, **updates)

    def write(self, *flags, flush=False):
        databases = {}
        for cluster, count in self.shard_counts.items():
            write_layout(self.directory / cluster, count)
            for shard in range(count):
                rows = self.rows[cluster, shard]
                databases[f"{cluster}/shard-{shard:03}"] = [write_step(rows), *["flush"] * flush] if rows else []
        return support.lake("foreign", self.directory, *flags, stdin=databases)


def write_layout(cluster, shards, **members):
    (cluster / "_cluster").mkdir(parents=True, exist_ok=True)
    (cluster / "_cluster/layout").write_text(json.dumps({"hash": "xxh64", "shards": shards, "version": 1} | members))


def write_step(rows):
    """A step for `lake foreign` that commits {key: value or None}."""
    return {"write": [[name.hex(), None if value is None else value.hex()] for name, value in rows.items()]}


# Yjs updates in encoding v1. An id is (client, clock).
ARRAY, MAP, TEXT, XML_TEXT = (b"\x07" + bytes([kind]) for kind in (0, 1, 2, 6))


def sized(data):
    return varint(len(raw(data))) + raw(data)


def text(content):
    return b"\x04" + sized(content)


def element(tag):
    return b"\x07\x03" + sized(tag)


def values(*items):
    return b"\x08" + varint(len(items)) + b"".join(map(any_value, items))


def any_value(value):
    """`...` is JavaScript's undefined."""
    if value is None or value is ... or isinstance(value, bool):
        return bytes([{...: 127, None: 126, False: 121, True: 120}[value]])
    if isinstance(value, int | float):
        return b"\x7b" + struct.pack(">d", value)
    if isinstance(value, str | bytes):
        return (b"\x77" if isinstance(value, str) else b"\x74") + sized(value)
    if isinstance(value, list):
        return b"\x75" + varint(len(value)) + b"".join(map(any_value, value))
    return b"\x76" + varint(len(value)) + b"".join(sized(name) + any_value(item) for name, item in value.items())


def block(content, parent=None, name=None, after=None):
    """Content in a root (by its name) or a nested type (by its id), under a map's key `name`, or `after` an id."""
    if after:
        return bytes([content[0] | 0x80]) + b"".join(map(varint, after)) + content[1:]
    place = b"\x01" + sized(parent) if isinstance(parent, str) else b"\x00" + b"".join(map(varint, parent))
    return bytes([content[0] | (0x20 if name else 0)]) + place + (sized(name) if name else b"") + content[1:]


def update(*blocks, client=1, clock=0, deletes=()):
    """`deletes` lists (client, clock, length)."""
    inserted = b"".join(map(varint, (1, len(blocks), client, clock))) + b"".join(blocks) if blocks else b"\x00"
    deleted = (b"".join(map(varint, (owner, 1, start, length))) for owner, start, length in deletes)
    return inserted + varint(len(deletes)) + b"".join(deleted)
