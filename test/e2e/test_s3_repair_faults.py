"""The store fails at each write of a repair. The catalog is then wholly as before or wholly repaired."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest
import s3
import support

pytest_plugins = ["s3"]

REPAIR = "FROM rocklake_repair(confirm := true, repairs := ['counters', 'compactions']) WHERE status = 'applied'"
# Without what holds the repair's own time or id.
STATE = """SELECT entity, CASE WHEN key NOT LIKE 'system/audit%' THEN key END,
                  CASE WHEN entity NOT LIKE '%snapshot%' AND key NOT LIKE 'system/audit%' THEN raw_value END
           FROM rocklake_scan('')"""


def refuse(proxy, request):
    return s3.error(403, "AccessDenied")


def store_and_refuse(proxy, request):
    proxy.forward(request)
    return refuse(proxy, request)


def store_and_fail(proxy, request):
    proxy.forward(request)
    return s3.error(500, "InternalError")


# What happens to the chosen write, and to each one after it.
FAULTS = {
    "writes are refused from then on": (refuse, refuse),
    "the answer is lost and writes are refused": (store_and_refuse, refuse),
    "one answer is lost": (store_and_fail, lambda proxy, request: None),
}


@pytest.mark.parametrize(
    "key, faults", [(None, list(FAULTS)[1:]), (support.KEY, list(FAULTS)[:1])], ids=["plain", "encrypted"]
)
def test_a_repair_that_the_store_fails_at_any_write_is_all_or_nothing(db, new_bucket, tmp_path, key, faults):
    key_flags = ["--key", key] if key else []
    lake = support.lake("demo", tmp_path / "lake", *key_flags)
    undisturbed = new_bucket().upload(lake / "catalog", "lake/catalog").use(db, data=False, key=key)
    before = db.execute(STATE).fetchall()
    assert support.rows(db, REPAIR)
    after = db.execute(STATE).fetchall()
    writes = sum(request.writes for request in undisturbed.proxy.requests)

    def repair_with_fault(case):
        (name, position), bucket, clock = *case, itertools.count()

        def intercept(request):
            if request.writes and (number := next(clock)) >= position:
                return FAULTS[name][number > position](bucket.proxy, request)

        with support.connect() as connection:
            bucket.upload(lake / "catalog", "lake/catalog").use(connection, data=False, key=key)
            bucket.proxy.intercept = intercept
            try:
                assert support.rows(connection, REPAIR)
                allowed = [after]
            except duckdb.Error as error:
                assert "rocklake: unreachable:" in str(error), (name, position)
                allowed = [before, after]
            state = connection.execute(STATE).fetchall()
            assert state in allowed, (name, position)
            copy = bucket.download(tmp_path / bucket.name)
            # RockLake's SlateDB version replays what is left, and writes on.
            support.edit(copy / "catalog", {b"\xffno such key": None}, *key_flags)
            support.use(connection, copy, data=False, key=key)
            assert connection.execute(STATE).fetchall() == state
            assert support.rows(connection, "FROM rocklake_verify(checks := ['storage'])") == []
            support.rows(connection, REPAIR)
            assert connection.execute(STATE).fetchall() == after
            return state == after

    cases = [(case, new_bucket()) for case in itertools.product(faults, range(writes))]
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(repair_with_fault, cases)) == {False, True}
