"""Snapshot logs: their state, components and content."""

import json

import pytest
from slap_store import Store, offset_text, part_key
from support import failure, row, rows


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def content(db, store, base, at_offset=None):
    sql = "FROM slap_log(?, base := ?, component := 'Content', at_offset := ?)"
    return [(each["component"], each["body"]) for each in rows(db, sql, store.directory, base, at_offset)]


def refusal(db, store, base, at_offset=None):
    sql = "FROM slap_log(?, base := ?, component := 'content', at_offset := ?)"
    return failure(db, sql, store.directory, base, at_offset)


def test_each_control_record_gives_its_state_and_only_ready_logs_have_content(db, store):
    states = {
        ("ordinary", "ready"): ("ordinary", None),
        ("fork", "ready"): ("forked", None),
        ("initialization", "pending"): ("initializing", "is initializing"),
        ("fork", "pending"): ("forking", "is forking"),
        ("ordinary", "cancelled"): ("ordinary_deleted", "is deleted"),
        ("initialization", "cancelled"): ("initialization_cancelled", "is deleted"),
        ("fork", "cancelled"): ("fork_cancelled", "is deleted"),
        ("ordinary", "pending"): (None, "malformed_control"),
    }
    for control in states:
        store.log("/" + "-".join(control), ["entry"], control=control)
    found = {each["base"]: each for each in rows(db, "FROM slap_logs(?)", store.write())}
    for control, (state, problem) in states.items():
        base = "/" + "-".join(control)
        assert (found[base]["state"], found[base]["deleted"]) == (state, problem == "is deleted")
        assert found[base]["diagnostic"] == (None if state else problem)
        assert problem in refusal(db, store, base) if problem else content(db, store, base) == [("updates", b"entry")]


def test_content_is_the_current_snapshot_and_the_entries_after_it(db, store):
    store.log("/log", ["a", "b"], snapshot=(12, "state"), control=None, index=["not json", '{"snapshotOffset": "7"}'])
    store.stream(f"/log/.snapshots/{offset_text(5)}_snapshot", ["older"])
    log = row(db, "FROM slap_logs(?, base := '/log')", store.write())
    assert (log["state"], log["snapshot_offset"], log["diagnostic"]) == ("ordinary", 12, "malformed_index")
    assert [(each["selection"], each["path"]) for each in log["snapshots"]] == [
        ("not_selected", "/log/.snapshots/0000000000000000_0000000000000005_snapshot"),
        ("current", "/log/.snapshots/0000000000000000_0000000000000012_snapshot"),
    ]
    assert content(db, store, "/log") == [("snapshot", b"state"), ("updates", b"a"), ("updates", b"b")]
    index = rows(db, "FROM slap_log(?, base := '/log', component := 'index')", store.directory)
    assert [each["diagnostic"] for each in index] == [None, "malformed_index", "malformed_index"]
    assert json.loads(index[0]["decoded"])["offset"] == 12
    assert row(db, "FROM slap_log(?, base := '/log', from_offset := 13)", store.directory)["body"] == b"b"
    assert "has no history" in refusal(db, store, "/log", 17)


def test_history_ends_at_an_entry_or_the_tail_and_takes_in_inherited_entries(db, store):
    store.fork("/branch/.updates", store.log("/log", "abc"), 10, "x")
    store.write()
    history = {at: b"".join(body for _, body in content(db, store, "/branch", at)) for at in (0, 5, 10, 15)}
    assert history == {0: b"", 5: b"a", 10: b"ab", 15: b"abx"}
    for offset in (3, 20):
        assert f"starts at at_offset {offset}" in refusal(db, store, "/branch", offset)


def test_content_with_a_gap_or_without_its_snapshot_is_an_error(db, store):
    for lost in (0, 5, 10):
        del store.rows["streams", 0][part_key(store.log(f"/gap-{lost}", "abc")["sid"], lost)]
    store.log("/lost", index=[json.dumps({"snapshotOffset": offset_text(0)})])
    store.write()
    for lost in (0, 5, 10):
        assert "has a gap" in refusal(db, store, f"/gap-{lost}")
    assert "damaged: the current snapshot" in refusal(db, store, "/lost")
    assert row(db, "FROM slap_logs(?, base := '/lost')", store.directory)["diagnostic"] == "snapshot_missing"


def test_closed_updates_or_a_deleted_index_entry_mean_deleted(db, store):
    store.log("/closed", "a", closed=True)
    store.log("/marked", "a", index=['{"deleted": true}'])
    assert [each["deleted"] for each in rows(db, "FROM slap_logs(?)", store.write())] == [True, True]
    assert all("is deleted" in refusal(db, store, base) for base in ("/closed", "/marked"))


def test_each_log_is_listed_once_even_if_half_made_or_damaged(db, store):
    for number in range(150):
        store.log(f"/many/{number:03}")
    store.stream("/half/.control", ['{"kind": "fork", "status": "pending"}'])
    store.log("/broken")
    store.put(b"\x01/broken/.index", b"?")
    store.stream("/not-a-log")
    found = rows(db, "SELECT base, state, diagnostic FROM slap_logs(?)", store.write())
    assert [tuple(each.values()) for each in found] == [
        ("/broken", "ordinary", "malformed_etf"),
        ("/half", "forking", None),
        *((f"/many/{number:03}", "ordinary", None) for number in range(150)),
    ]
    page = rows(db, "SELECT base FROM slap_logs(?, from_key := '/many/148') OFFSET 1", store.directory)
    assert page == [{"base": "/many/149"}]
    assert "there is no log" in refusal(db, store, "/not-a-log")


def test_options_that_do_not_go_together_are_refused(db, store):
    store.log("/log")
    store.write()
    for arguments in ("component := 'index', at_offset := 0", "at_offset := 0, from_offset := 0", "component := 'x'"):
        assert "bad_argument" in failure(db, f"FROM slap_log(?, base := '/log', {arguments})", store.directory)
