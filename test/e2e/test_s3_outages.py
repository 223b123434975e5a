"""A failing store ends a call in the right result or in `unreachable`: never in damage, health or a hang."""

import itertools
import re
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import duckdb
import pytest
import s3
import support

pytest_plugins = ["s3"]

LIMIT_SECONDS = 30
STAGES = {
    "every request": lambda request: True,
    "the manifest": lambda request: "/manifest/" in request.key,
    "the WAL's listing": lambda request: request.query.get("prefix", "").endswith("/wal/"),
    "a WAL file": lambda request: "/wal/" in request.key,
    "an SST": lambda request: "/compacted/" in request.key,
    "an SST's rows": lambda request: re.match(r"bytes=\d{1,3}-", request.headers.get("range", "")),
    "the data files' listing": lambda request: "/data/" in request.query.get("prefix", ""),
}


def echo(request):
    """S3 quotes the signed request in some errors."""
    return f"{request.headers} {s3.SECRET_KEY}"


LASTING = {
    "403": lambda proxy, request: s3.error(403, "SignatureDoesNotMatch", echo(request)),
    "403 in plain text": lambda proxy, request: s3.Reply(403, echo(request).encode()),
    "404 on the bucket": lambda proxy, request: s3.error(404, "NoSuchBucket"),
    "404 from a gateway": lambda proxy, request: s3.Reply(404, b"no route"),
    "500": lambda proxy, request: s3.error(500, "InternalError", echo(request)),
    "a hang-up": lambda proxy, request: s3.HANG_UP,
    "a stall": lambda proxy, request: proxy.stall(),
    "a stall in the body": lambda proxy, request: replace(proxy.forward(request), cut_at=1, stalls=True),
    "a cut body": lambda proxy, request: replace(proxy.forward(request), cut_at=1),
}
PASSING = {
    "503": lambda proxy, request: s3.error(503, "SlowDown"),
    "a hang-up": LASTING["a hang-up"],
    # A cut listing cannot be resumed.
    "a cut object": lambda proxy, request: LASTING["a cut body"](proxy, request) if request.key else None,
}


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    """Its SST is too large for one request, and it has no data file: a whole verify has a finding to lose."""
    shape = ["--tables", "50", "--files", "2000", "--snapshots", "100", "--wal-commits", "3"]
    return support.lake("generate", tmp_path_factory.mktemp("lake"), *shape)


def verify(connection, bucket, endpoint):
    """The findings, or the error's text."""
    sql = f"""SELECT check_id, occurrences FROM rocklake_verify(
        catalog := ?, data_root := ?, storage_options := {s3.as_map(s3.options(endpoint))})"""
    try:
        return support.rows(connection, sql, bucket.url("lake/catalog"), bucket.url("lake/data"))
    except duckdb.Error as error:
        return str(error)


def verify_through(db, bucket, faults, times):
    """Runs each fault at each stage, side by side. Each request fails at most `times` times.

    Returns the outcomes, and for how many seconds each call went on after its first fault.
    """
    answers, seconds = {}, {}

    def ask_once(request):
        """Dozens of calls at once would slow moto into an outage of its own."""
        question = (request.method, request.target, request.headers.get("range"))
        return answers.get(question) or answers.setdefault(question, bucket.proxy.forward(request))

    def one(case):
        (fault, stage), seen, struck = case, Counter(), []
        with s3.Proxy(bucket.proxy.upstream_port) as proxy, db.cursor() as connection:

            def intercept(request):
                if STAGES[stage](request):
                    seen[request.target] += 1
                    struck.append(time.monotonic())
                    return faults[fault](proxy, request) if seen[request.target] <= times else None

            proxy.intercept, proxy.forward = intercept, ask_once
            outcome = verify(connection, bucket, proxy.endpoint)
            seconds[case] = time.monotonic() - struck[0]
        return outcome

    # With a thread to wait for, DuckDB's client spins on the GIL, which the proxies need.
    db.execute("SET threads = 1")
    with s3.Proxy(bucket.proxy.upstream_port) as sound:
        sound.forward = ask_once
        verify(db, bucket, sound.endpoint)
    cases = list(itertools.product(faults, STAGES))
    with ThreadPoolExecutor(len(cases)) as pool:
        return dict(zip(cases, pool.map(one, cases), strict=True)), seconds


def is_clear_outage(outcome):
    return "rocklake: unreachable:" in outcome and not any(secret in outcome for secret in s3.CREDENTIALS.values())


def test_a_lasting_fault_at_any_stage_is_unreachable_and_shows_no_credential(db, bucket, lake):
    outcomes, seconds = verify_through(db, bucket.upload(lake), LASTING, times=1000)
    assert {case: outcome for case, outcome in outcomes.items() if not is_clear_outage(outcome)} == {}
    assert not any("Signature=" in outcome or "compacted away" in outcome for outcome in outcomes.values())
    assert "SignatureDoesNotMatch" in outcomes["403", "every request"]
    # The client's own timers set these times, not the machine's speed.
    assert {case: taken for case, taken in seconds.items() if taken >= LIMIT_SECONDS} == {}


def test_a_burst_of_faults_at_any_stage_is_ridden_out(db, bucket, lake):
    expected = verify(db, bucket.upload(lake), bucket.proxy.endpoint)
    assert isinstance(expected, list) and expected
    outcomes, _ = verify_through(db, bucket, PASSING, times=2)
    assert {case: outcome for case, outcome in outcomes.items() if outcome != expected} == {}


def test_a_refused_connection_is_unreachable(db, bucket):
    with socket.socket() as bound_but_deaf:
        bound_but_deaf.bind(("127.0.0.1", 0))
        options = s3.as_map(s3.options(f"http://127.0.0.1:{bound_but_deaf.getsockname()[1]}"))
        message = support.failure(db, f"FROM rocklake_inspect(catalog := 's3://lake', storage_options := {options})")
    assert is_clear_outage(message) and "refused" in message


def test_a_missing_bucket_is_unreachable_and_a_missing_prefix_is_no_catalog(db, bucket):
    sql = f"FROM rocklake_verify(catalog := ?, storage_options := {s3.as_map(bucket.options)})"
    message = support.failure(db, sql, "s3://no-such-bucket/lake")
    assert is_clear_outage(message) and "NoSuchBucket" in message
    assert "rocklake: no_catalog:" in support.failure(db, sql, bucket.url("lake"))
    assert bucket.etags() == {}


def test_timeout_ms_ends_a_stalled_call(db, bucket, lake):
    bucket.upload(lake).use(db).proxy.intercept = bucket.proxy.stall
    assert "rocklake: timeout:" in support.failure(db, "FROM rocklake_verify(timeout_ms := 200)")


def test_a_compaction_and_collection_at_any_moment_of_a_read_is_not_damage(db, new_bucket, tmp_path):
    def history(snapshots):
        shape = ["--tables", "1", "--files", "1", "--snapshots", snapshots, "--flush-every", "4"]
        shape += ["--wal-commits", "3"]
        return new_bucket().upload(support.lake("generate", tmp_path / snapshots, *shape))

    before, after = history("12"), history("80")
    assert not before.etags().keys() & after.etags().keys()
    before.use(db, data=False).proxy.requests.clear()
    report = "SELECT snapshot, errors FROM rocklake_verify_report()"
    assert support.row(db, report) == {"snapshot": 12, "errors": []}
    for moment in range(len(before.proxy.requests)):
        clock = itertools.count()

        def intercept(request, clock=clock, moment=moment):
            if next(clock) >= moment:
                request.target = request.target.replace(before.name, after.name)

        before.proxy.intercept = intercept
        assert support.row(db, report) in [{"snapshot": 12, "errors": []}, {"snapshot": 80, "errors": []}]
