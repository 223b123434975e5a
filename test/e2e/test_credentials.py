"""Credentials as DuckDB's users have them: persistent secrets by scope, and AWS profiles."""

import re

import duckdb
import plain_lakes
import pytest
import s3
import support
from support import failure, literal, row

pytest_plugins = ["s3"]

VERIFY = "FROM rocklake_diagnose(catalog := ?, data_root := ?, storage_options := ?, skip_checks := 'serving')"


@pytest.fixture
def home(tmp_path, monkeypatch, bucket):
    """A home directory, and a lake in `bucket`. Whatever is not told otherwise goes to the bucket's proxy too."""
    (tmp_path / "home/.aws").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", bucket.proxy.endpoint)
    monkeypatch.setenv("AWS_ENDPOINT_URL", bucket.proxy.endpoint)
    (tmp_path / "home/.aws/credentials").write_text(
        "[default]\naws_access_key_id = DEFAULT\naws_secret_access_key = hidden#one\n"
        "[Work]\r\naws_access_key_id=WORK\r\naws_secret_access_key=hidden/two\r\n"
    )
    (tmp_path / "home/.aws/config").write_text(
        "# a comment\n[profile Work]\nregion = eu-north-1\ns3 =\n  max_concurrent_requests = 2\n"
        "[profile sso]\nsso_session = company\n"
    )
    bucket.upload(support.lake("healthy", tmp_path / "lake"))
    return tmp_path / "home"


def store_secret(bucket, name, scope, kind="s3", more=""):
    host = bucket.proxy.endpoint.removeprefix("http://")
    with duckdb.connect(config=support.CONFIG) as connection:
        connection.load_extension(str(plain_lakes.extension_file("httpfs")))
        connection.execute(
            f"""CREATE PERSISTENT SECRET {name} (TYPE {kind}, KEY_ID '{name.upper()}', SECRET 'hidden/three',
            ENDPOINT '{host}', USE_SSL false, URL_STYLE 'path', SCOPE {literal(scope)} {more})"""
        )


def signers(bucket, options=None, scheme="s3", setup=""):
    """Checks the lake, and returns the key id and the region with which each of its two directories was read."""
    bucket.proxy.requests.clear()
    urls = [f"{scheme}://{bucket.name}/lake/{part}" for part in ("catalog", "data")]
    with support.connect() as db:
        db.execute(setup)
        assert row(db, VERIFY, *urls, options)["overall_status"] == "ok"
    found = set()
    for request in bucket.proxy.requests:
        key_id, region = re.search(r"Credential=(\w+)/\d+/([\w-]+)/", request.headers["authorization"]).groups()
        found.add(((request.key or request.query["prefix"]).split("/")[1], key_id, region))
    return {part: signer for part, *signer in found} if len(found) == 2 else found


def key_ids(bucket, options=None, **more):
    return {key_id for key_id, _ in signers(bucket, options, **more).values()}


def test_each_source_beats_those_after_it(home, bucket, monkeypatch):
    assert key_ids(bucket) == {"DEFAULT"}
    monkeypatch.setenv("AWS_PROFILE", "Work")
    assert signers(bucket)["catalog"] == ["WORK", "eu-north-1"]
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AMBIENT")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "ambient")
    assert key_ids(bucket) == {"AMBIENT"}
    store_secret(bucket, "stored", "s3://")
    assert key_ids(bucket) == {"STORED"}
    assert key_ids(bucket, setup="SET allow_persistent_secrets = false") == {"AMBIENT"}
    assert key_ids(bucket, {"profile": "Work"}) == {"WORK"}
    assert key_ids(bucket, {"access_key_id": "GIVEN", "secret_access_key": "given"}) == {"GIVEN"}


def test_the_secret_with_the_longest_scope_signs(home, bucket):
    store_secret(bucket, "wide", f"s3://{bucket.name}")
    store_secret(bucket, "narrow", f"s3://{bucket.name}/lake/data/", more=", REGION 'eu-west-2'")
    store_secret(bucket, "other", "s3://other")
    assert signers(bucket) == {"catalog": ["WIDE", "us-east-1"], "data": ["NARROW", "eu-west-2"]}


def test_r2_takes_its_own_kind_of_secret_and_never_goes_to_amazon(home, bucket, db, monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.setenv("HTTPS_PROXY", bucket.proxy.endpoint)
    assert "needs its Cloudflare account" in failure(db, "FROM rocklake_inspect(catalog := 'r2://lake/catalog')")
    store_secret(bucket, "amazon", "s3://")
    store_secret(bucket, "cloudflare", "r2://", "r2", ", ACCOUNT_ID 'account'")
    assert signers(bucket, scheme="r2")["data"] == ["CLOUDFLARE", "auto"]


def test_a_profile_that_cannot_be_used_is_no_reason_to_sign_in_as_another(home, bucket, db):
    urls = bucket.url("lake/catalog"), bucket.url("lake/data")
    assert 'profile "typo" is in neither' in failure(db, VERIFY, *urls, {"profile": "typo"})
    assert "aws configure export-credentials --profile sso" in failure(db, VERIFY, *urls, {"profile": "sso"})
    assert bucket.proxy.requests == []


def test_a_refusal_says_whose_credentials_were_tried_and_which_ways_work(home, bucket, db):
    store_secret(bucket, "stale", "s3://")
    bucket.proxy.intercept = lambda request: s3.error(403, "AccessDenied", "hidden/three")
    error = failure(db, "FROM rocklake_inspect(catalog := ?)", bucket.url("lake/catalog"))
    assert "Access was denied to DuckDB's persistent secret stale" in error
    assert "AWS profile" in error and "temporary secrets are not read" in error and "hidden" not in error
