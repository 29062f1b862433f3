import stat
import subprocess
import sys
from collections import Counter

import pytest

from tests.support.audit_logs import call_event, result_event, said_by, write_chat, write_log
from tests.support.commands import wait_for
from tests.veto_core.audit.test_index import ask, built, coverage, ids, index_file
from veto_core.audit.chain import head_path
from veto_core.audit.files import chains_among, files_beside, kept_head, rotated_path
from veto_core.audit.reader import BrokenChain, read_chain, verify
from veto_core.audit.signing import make_key, public_key
from veto_core.audit.verification import check_log

SMALL = {"rotate_mb": 0.001}
WRITER = """
import sys
from pathlib import Path
from veto_core.audit.settings import AuditSettings
from veto_core.audit.writer import AuditLog
path, name, turns, key = sys.argv[1:]
log = AuditLog(Path(path), settings=AuditSettings((), 0.01, Path(key) if key else None))
for turn in range(int(turns)):
    said = [f"{number:0200}" for number in range(turn % 20 + 1)]
    log.append([{"by": name, "turn": turn, "user_messages": said}] * 2)
"""


@pytest.fixture
def log(tmp_path):
    return write_chat(tmp_path / "audit/run.jsonl", range(6), **SMALL)


def calls_in(log):
    return [record["call_id"] for record in read_chain(log) if "tool" in record]


def start(log, name, turns, key):
    return subprocess.Popen([sys.executable, "-c", WRITER, log, name, str(turns), key or ""])


@pytest.fixture(params=["plain", "signed"])
def key(request, tmp_path):
    make_key(path := tmp_path / "audit.key")
    return path if request.param == "signed" else None


def test_many_processes_rotate_one_chain_while_it_is_read(tmp_path, key):
    log = write_log(tmp_path / "audit/run.jsonl", [call_event()], signing_key=key)
    writers = [start(log, name, 100, key) for name in "abc"]
    while any(writer.poll() is None for writer in writers):
        check_log(log, key=key and public_key(key))
    records = [record for record in read_chain(log) if "by" in record]
    assert Counter(record["by"] for record in records) == dict.fromkeys("abc", 200)
    assert all(len(own["user_messages"]) == own["turn"] % 20 + 1 for own in records)
    assert len(files_beside(log)) > 10
    assert max(own.stat().st_size for own in files_beside(log)) < 0.02 * 2**20


def test_writers_killed_at_any_moment_leave_one_chain(tmp_path, key):
    log = write_log(tmp_path / "audit/run.jsonl", [call_event()], signing_key=key)
    for _ in range(3):
        enough, writer = len(files_beside(log)) + 3, start(log, "a", 10**6, key)
        wait_for(lambda enough=enough: len(files_beside(log)) > enough)
        writer.kill()
        writer.wait()
    write_log(log, [call_event("last")], signing_key=key)
    assert check_log(log, key=key and public_key(key)).notes == []
    assert calls_in(log) == ["c1", "last"]


@pytest.mark.parametrize("left", [None, 0, 30, -1, 10**6], ids=str)
def test_a_writer_killed_within_a_rotation_loses_nothing(tmp_path, key, left):
    log = write_log(tmp_path / "run.jsonl", [call_event(pad="x" * 2000)], signing_key=key)
    head, first = head_path(log).read_bytes(), kept_head(log)
    # In another process, which remembers no later head.
    log.rename(rotated_path(log, first))
    assert start(log, "a", 1, key).wait() == 0
    head_path(log).write_bytes(head)
    log.unlink() if left is None else log.write_bytes(log.read_bytes()[:left])
    if not left:
        assert verify(log) == first
        assert chains_among(tmp_path.glob("run*")) == [
            rotated_path(log, first) if left is None else log
        ]
    write_log(log, [call_event("next")], signing_key=key)
    assert check_log(log, key=key and public_key(key)).notes == []
    assert calls_in(log) == ["c1", "next"]


def test_a_writer_killed_as_it_restarts_a_chain_leaves_the_new_one_whole(log):
    head = head_path(log).read_bytes()
    log.unlink()
    write_log(log, [call_event("a")])
    head_path(log).write_bytes(head)
    assert calls_in(write_log(log, [call_event("b")])) == ["a", "b"]


def test_without_its_oldest_files_a_log_is_read_from_the_next(log, caplog):
    oldest = files_beside(log)[0]
    oldest.unlink()
    assert calls_in(log)[-1] == "c5" and "c0" not in calls_in(log)
    assert oldest.name in caplog.text


def test_a_gap_a_cut_and_an_edit_are_found_in_their_file(log):
    _, second, third, *_ = files_beside(log)
    data = second.read_bytes()
    second.write_bytes(data.replace(b"allow", b"deny"))
    with pytest.raises(BrokenChain, match=rf"{second.name}: line \d: .*edited"):
        verify(log)
    for damage in (lambda: second.write_bytes(data.splitlines(True)[0]), second.unlink):
        damage()
        with pytest.raises(BrokenChain, match=rf"{third.name}: line 1: .*{second.name} is gone"):
            verify(log)


def test_each_chain_counts_once_among_the_files_of_a_folder(log):
    before = files_beside(log)
    moved = log.rename(log.with_name("run.jsonl.1"))
    write_chat(log, range(6, 12), **SMALL)
    assert sorted(chains_among(log.parent.iterdir())) == [log, moved]
    assert calls_in(moved) + calls_in(log) == [f"c{turn}" for turn in range(12)]
    assert chains_among(before) == before[-1:]


@pytest.mark.parametrize(("old", "new"), [(0o600, 0o600), (0o640, 0o640), (0o644, 0o600)])
def test_only_a_groups_rights_are_carried_to_the_next_file(tmp_path, old, new):
    log = write_log(tmp_path / "run.jsonl", [call_event(pad="x" * 2000)])
    log.chmod(old)
    assert stat.S_IMODE(write_log(log, [call_event()], **SMALL).stat().st_mode) == new


@pytest.mark.parametrize("indexed_between", [True, False])
def test_the_index_follows_a_rotation_without_being_built_anew(tmp_path, indexed_between):
    log, said = tmp_path / "audit/run.jsonl", said_by(20)
    write_chat(log, range(20))
    write_log(log, [call_event("held", outcome="held", user_messages=said, run=None)])
    first = index_file(built(tmp_path)) if indexed_between else None
    approval = {"event": "approval", "call_id": "held", "approval": "human-approved"}
    write_log(log, [approval, result_event("held")], **SMALL)
    if indexed_between:
        assert not coverage(tmp_path).complete
        assert ids(tmp_path, outcome="held") == ["held"]
    assert first in (None, index_file(built(tmp_path)))
    assert ids(tmp_path, outcome="approved", run="run") == ["held"]
    assert ids(tmp_path, "message 18") == ["held", "c19", "c18"]
    call = ask(tmp_path, lambda index: index.story("held")).call
    assert (call.user_messages, call.result.result) == (said, "paid")
    files_beside(log)[0].unlink()
    assert ids(built(tmp_path)) == []
