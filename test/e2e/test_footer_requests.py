"""Footers are fetched many at a time, each with as few requests as its length allows."""

import shutil
import threading

import s3
import support

pytest_plugins = ["s3"]

FILES = 150


def footer_requests(bucket):
    return [request for request in bucket.proxy.requests if request.kind == "GET" and request.key.endswith(".parquet")]


def test_many_are_on_their_way_at_once(db, bucket, tmp_path):
    steps = [{"create_table": ["main", "t", [["id", "int64"]]]}, *[{"insert": ["t", 5]}] * FILES]
    bucket.upload(support.lake("build", tmp_path, stdin=steps)).use(db)
    asked, enough = [], threading.Event()

    def hold_back(request):
        if request.key.endswith(".parquet"):
            asked.append(request)
            if len(asked) >= 64:
                enough.set()
            if not enough.wait(7):
                return s3.error(403, "TooFewAtOnce")

    bucket.proxy.intercept = hold_back
    assert support.rows(db, "FROM rocklake_verify(files := 'footers')") == []
    assert len(footer_requests(bucket)) == FILES


def test_long_footers_among_short_ones_each_reach_their_own_file(db, bucket, new_lake):
    lake = new_lake("duckdb")
    columns = ", ".join(f"range AS column_{number}" for number in range(900))
    inserts = [f"INSERT INTO wide SELECT {columns} FROM range({rows})" for rows in (21, 22)]
    lake.run(
        "CREATE TABLE before AS FROM range(20)",
        f"CREATE TABLE wide AS SELECT {columns} FROM range(23)",
        *inserts,
        "CREATE TABLE after AS FROM range(24)",
    )
    assert lake.edit("SELECT count(*) FROM ducklake_data_file WHERE footer_size > 65536") == [(3,)]
    bucket.upload(lake.data, "data")
    shutil.rmtree(lake.data)
    options = f"data_root := ?, storage_options := {s3.as_map(bucket.options)}, files := 'footers'"
    assert support.rows(db, f"FROM rocklake_verify(catalog := ?, {options})", lake.catalog, bucket.url("data")) == []
    assert len(footer_requests(bucket)) == 5 + 3
