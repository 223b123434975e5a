"""Writes a database with whichever release of the `slatedb` package is importable, and prints what it then reads.

The argument is a JSON object with `path`, `steps` and optionally `settings`, `store` and `wal_store` (directories).
Unless the last step is "close", the process ends as in a crash, so that its last writes stay in the WAL.
"""

import asyncio
import inspect
import json
import os
import sys

import slatedb.uniffi as slatedb


class Writer:
    def __init__(self, path, store="/", wal_store=None, settings=None):
        self.path, self.settings, self.db = path, settings or {}, None
        self.store, self.wal_store = local_store(store), wal_store and local_store(wal_store)

    def with_stores(self, builder_class):
        builder = builder_class(self.path, self.store)
        if self.wal_store:
            builder.with_wal_object_store(self.wal_store)
        return builder

    async def open(self):
        settings = slatedb.Settings.default()
        for name, value in {"flush_interval": "1ms", **self.settings}.items():
            settings.set(name, json.dumps(value))
        builder = self.with_stores(slatedb.DbBuilder)
        builder.with_settings(settings)
        builder.with_db_cache_disabled()
        self.db = await builder.build()

    async def put(self, key, value, seq=0):
        options = slatedb.PutOptions(ttl=slatedb.Ttl.DEFAULT())
        await self.db.put_with_options(key.encode(), value.encode(), options, write_options(seq))
        await self.db.flush()

    async def delete(self, key):
        await self.db.delete_with_options(key.encode(), write_options())
        await self.db.flush()

    async def flush(self):
        await self.db.flush_with_options(slatedb.FlushOptions(flush_type=slatedb.FlushType.MEM_TABLE))

    async def close(self):
        await self.db.shutdown()

    async def checkpoint(self, name):
        options = slatedb.CheckpointOptions(lifetime_ms=None, source=None, name=name)
        await self.with_stores(slatedb.AdminBuilder).build().create_detached_checkpoint(options)

    async def clone(self, path, *sources):
        """Each source is a path, and the first key and the end of the range that the clone takes from it."""
        first, *others = (
            slatedb.CloneSourceSpec(path=source, checkpoint=None, projection_range=key_range(*keys) if keys else None)
            for source, *keys in sources
        )
        builder = self.with_stores(slatedb.AdminBuilder).build().create_clone_builder_from_source(first)
        builder.with_clone_path(path)
        for source in others:
            builder.with_source(source)
        await builder.build()

    async def rows(self):
        if self.db is None:
            return None
        scan, found = await self.db.scan(key_range()), {}
        while row := await scan.next():
            found[row.key.decode(errors="replace")] = row.value.decode(errors="replace")
        return found


def local_store(directory):
    os.environ.update(CLOUD_PROVIDER="local", LOCAL_PATH=directory)
    return slatedb.ObjectStore.from_env(None)


def write_options(seq=0):
    """Each release has other options. Without a WAL, a write that waits until it is durable never returns."""
    wanted = {"await_durable": False, "seqnum": seq}
    return slatedb.WriteOptions(**{name: wanted[name] for name in inspect.signature(slatedb.WriteOptions).parameters})


def key_range(start=None, end=None):
    return slatedb.KeyRange(
        start=start and start.encode(), start_inclusive=True, end=end and end.encode(), end_inclusive=False
    )


async def main(steps, **place):
    writer = Writer(**place)
    for step in steps:
        name, *arguments = [step] if isinstance(step, str) else step
        if name == "close":
            found = await writer.rows()
        await getattr(writer, name)(*arguments)
    print(json.dumps(found if steps[-1] == "close" else await writer.rows()), flush=True)
    os._exit(0)


if __name__ == "__main__":
    asyncio.run(main(**json.loads(sys.argv[1])))
