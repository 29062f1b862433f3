import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.audit_logs import call_event, said_by, write_chat, write_log
from veto_core.audit import signing
from veto_core.audit.chain import format_head, head_path, seal
from veto_core.audit.files import kept_head, rotated_path
from veto_core.audit.reader import read_chain, verify
from veto_core.audit.settings import AuditSettings
from veto_core.audit.user_messages import Hints
from veto_core.audit.verification import check_log
from veto_core.audit.writer import AuditLog, AuditUnwritable
from veto_core.errors import WorkFailed
from veto_core.formats.moments import moment


@pytest.fixture
def key(tmp_path):
    signing.make_key(tmp_path / "audit.key")
    return tmp_path / "audit.key"


@pytest.fixture
def log(tmp_path, key):
    for number in range(3):
        write_log(tmp_path / "audit/run.jsonl", [call_event(f"c{number}")], signing_key=key)
    signing._last_signed.clear()
    return tmp_path / "audit/run.jsonl"


def checked(log, key, **more):
    return check_log(log, key=signing.public_key(key), **more)


def forgery(log, **settings):
    path = log.parent.parent / "forged" / settings.pop("name", log.name)
    return write_log(path, [call_event(f"forged{n}") for n in range(5)], **settings)


def rewrite(log, key):
    forgery(log).replace(log)


def rewrite_with_head(log, key, **settings):
    head_path(forged := forgery(log, **settings)).replace(head_path(log))
    forged.replace(log)


def rewrite_under_another_key(log, key):
    signing.make_key(other := key.with_name("other.key"))
    rewrite_with_head(log, key, signing_key=other)


def rewrite_and_edit_the_head(log, key):
    signed = json.loads(head_path(log).read_text())
    rewrite(log, key)
    last = json.loads(log.read_bytes().splitlines()[-1])
    head_path(log).write_text(json.dumps(signed | {"seq": last["seq"], "hash": last["hash"]}))


def add_lines(log, times):
    head = kept_head(log)
    for time in times:
        line, head = seal(call_event("forged"), head, time)
        log.write_bytes(log.read_bytes() + line)


FORGERIES = {
    "the log rewritten": rewrite,
    "both rewritten": rewrite_with_head,
    "another key": rewrite_under_another_key,
    "another run's log": lambda log, key: rewrite_with_head(log, key, signing_key=key, name="a"),
    "the head edited": rewrite_and_edit_the_head,
    "no head": lambda log, key: head_path(log).unlink(),
    "cut": lambda log, key: log.write_bytes(log.read_bytes().splitlines(True)[0]),
    "appended to twice": lambda log, key: add_lines(log, "12"),
}


@pytest.mark.parametrize("forge", FORGERIES.values(), ids=FORGERIES)
def test_a_forgery_fails_the_check_and_is_never_signed(log, key, forge):
    checked(log, key)
    forge(log, key)
    before = log.read_bytes()
    writer = AuditLog(log, settings=AuditSettings(signing_key=key, rotate_mb=0.001))
    for act in (writer.check, lambda: writer.append([call_event()])):
        with pytest.raises(AuditUnwritable, match="audit sign"):
            act()
    assert log.read_bytes() == before
    with pytest.raises(WorkFailed):
        checked(log, key)


def test_lines_after_the_signed_head_are_set_aside_and_not_signed(log, key):
    add_lines(log, "11")
    with pytest.raises(WorkFailed, match="after 3 are not signed"):
        checked(log, key)
    *_, note, last = read_chain(write_log(log, [call_event("next")], signing_key=key))
    assert (note["event"], note["seq"], last["call_id"]) == ("unsigned_lines", 4, "next")
    assert b"forged" in (log.parent / note["kept_in"]).read_bytes()
    assert checked(log, key).records == 5


def test_an_edit_in_the_middle_stays_visible(log, key):
    log.write_bytes(log.read_bytes().replace(b'"c1"', b'"c9"'))
    with pytest.raises(WorkFailed, match="line 2"):
        checked(write_log(log, [call_event()], signing_key=key), key)


def test_a_forged_file_is_not_taken_for_a_rotated_one(log, key):
    head = verify(forged := forgery(log))
    forged.replace(rotated_path(log, head))
    log.unlink()
    head_path(log).write_bytes(format_head(head))
    assert [r["call_id"] for r in read_chain(write_log(log, [call_event()], signing_key=key))] == [
        "c1"
    ]


def test_hints_made_without_the_key_are_not_followed(log, key):
    write_chat(log, [9], signing_key=key)
    *before, line, _ = log.read_bytes().splitlines(keepends=True)
    said = [*map(str.upper, said_by(10))]
    with log.open("rb") as file, Hints(Hints.path_for(log), file.fileno(), b"") as hints:
        hints.shortened(call_event(user_messages=said[:-1]))
        hints.note(len(before) + 1, sum(map(len, before)), line)
        hints.save()
    *_, last = read_chain(write_log(log, [call_event(user_messages=said)], signing_key=key))
    assert last["user_messages"] == said


def test_a_cut_to_an_older_signed_head_takes_a_head_kept_elsewhere(log, key):
    older = log.read_bytes(), head_path(log).read_bytes()
    newer = verify(write_log(log, [call_event()], signing_key=key))
    log.write_bytes(older[0])
    head_path(log).write_bytes(older[1])
    assert checked(log, key).records == 3
    with pytest.raises(WorkFailed, match="cut off"):
        checked(log, key, must_hold=newer.hash)
    with pytest.raises(AuditUnwritable, match="cut back"):
        write_log(log, [call_event()], signing_key=key)


@pytest.mark.parametrize("head_too", [False, True])
def test_a_log_that_was_moved_must_be_beside_the_next_or_old_enough(log, key, head_too):
    write_log(log, [call_event()], signing_key=key)
    moved = log.rename(log.with_name("run.jsonl.1"))
    if head_too:
        head_path(log).unlink()
    assert checked(write_log(log, [call_event()], signing_key=key), key).records == 6
    forgery(log).replace(moved)
    for since in (None, moment("2020-01-01")):
        with pytest.raises(WorkFailed, match="moved away or emptied"):
            checked(log, key, since=since)
    assert checked(log, key, since=moment("2999-01-01")).records == 2


def test_a_writer_without_the_key_leaves_a_signed_log_alone(log, key):
    with pytest.raises(AuditUnwritable, match="has no key"):
        write_log(log, [call_event()])
    assert checked(log, key).records == 3


@pytest.mark.parametrize("resave", [bytes.rstrip, lambda data: data.replace(b"\n", b"\r\n\r\n")])
def test_a_signed_log_that_an_editor_saved_again_goes_on(log, key, resave):
    log.write_bytes(resave(log.read_bytes()))
    assert checked(write_log(log, [call_event()], signing_key=key), key).records == 4


def test_threads_share_a_writer_that_syncs(log, key):
    writer = AuditLog(log, fsync=True, settings=AuditSettings(signing_key=key, rotate_mb=0.001))
    with ThreadPoolExecutor(4) as pool:
        heads = list(pool.map(writer.append, [[call_event()]] * 20))
    assert checked(log, key).head == max(heads)


def test_a_log_that_grew_after_it_was_read_is_not_adopted(tmp_path, key):
    seen = verify(log := write_log(tmp_path / "run.jsonl", [call_event()]))
    write_log(log, [call_event()])
    with pytest.raises(AuditUnwritable, match="changed"):
        AuditLog(log, settings=AuditSettings(signing_key=key)).adopt(seen)
