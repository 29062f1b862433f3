import os
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.audit_logs import call_event, check_with_hashlib, said_by, write_chat, write_log
from veto_core.audit import user_messages
from veto_core.audit.files import files_beside
from veto_core.audit.reader import BrokenChain, read_chain
from veto_core.audit.user_messages import Hints


def requests_in(log):
    return [record["user_messages"] for record in read_chain(log) if record["event"] == "call"]


@pytest.fixture
def log(tmp_path):
    return write_chat(tmp_path / "run.jsonl", range(12))


def test_ten_times_the_turns_take_at_most_twelve_times_the_bytes(tmp_path):
    short, long = (write_chat(tmp_path / f"{n}.jsonl", range(n)) for n in (20, 200))
    assert long.stat().st_size <= 12 * short.stat().st_size
    assert requests_in(long) == [*map(said_by, range(200))]


def test_a_line_has_either_all_its_messages_or_other_keys(log):
    calls = [record for record in check_with_hashlib(log) if record["event"] == "call"]
    assert [call.get("user_messages") for call in calls[7:10]] == [said_by(7), said_by(8), None]
    assert calls[11]["new_user_messages"] == said_by(11)[-1:]
    source = calls[11]["user_messages_from"]
    assert (source["seq"], source["count"]) == (calls[10]["seq"], 11)
    assert log.read_bytes()[source["offset"] :].startswith(b'{"schema":"vetobench/v3","seq":21,')


TEXTS = st.sampled_from(["a" * 1100, "b" * 1100, "a" * 2200, "", "\ud800" * 1100])


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9), st.lists(TEXTS, max_size=3))))
def test_chats_that_branch_and_edit_come_back_exactly(tmp_path_factory, moves):
    log, requests = tmp_path_factory.mktemp("any") / "run.jsonl", [["Hello."]]
    for which, dropped, added in moves:
        earlier = requests[-1 - which % len(requests)]
        requests.append(earlier[: len(earlier) - dropped // 6] + added)
    for said in requests:
        write_log(log, [call_event(user_messages=said), call_event(user_messages=said)])
    assert requests_in(log)[::2] == requests_in(log)[1::2] == requests


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n\r\n"])
def test_a_reader_that_has_forgotten_a_line_reads_it_again(log, monkeypatch, line_end):
    monkeypatch.setattr(user_messages, "_CACHED_CHARACTERS", 0)
    log.write_bytes(log.read_bytes().replace(b"\n", line_end))
    assert requests_in(write_chat(log, [12, 13])) == [*map(said_by, range(14))]


def test_a_pipe_gives_whole_requests_too(log, monkeypatch):
    monkeypatch.setattr(user_messages, "_CACHED_CHARACTERS", 0)
    reading, writing = os.pipe()
    os.write(writing, log.read_bytes())
    os.close(writing)
    assert requests_in(Path(f"/dev/fd/{reading}")) == requests_in(log)
    os.close(reading)


def test_no_file_needs_an_earlier_one(tmp_path):
    log = write_chat(tmp_path / "run.jsonl", range(30), rotate_mb=0.01)
    for old in files_beside(log):
        old.unlink()
        assert requests_in(log)[-1:] in ([], [said_by(29)])
    log.rename(tmp_path / "moved")
    assert requests_in(write_chat(log, [30])) == [said_by(30)]


def test_hints_of_another_file_or_of_noise_cost_only_bytes(log, tmp_path):
    other = tmp_path / "other.jsonl"
    for turn in range(12):
        said = [text.upper() for text in said_by(turn)]
        write_log(other, [call_event(f"c{turn}", conversation="chat", user_messages=said)])
    hints = Hints.path_for(other)
    for data in (Hints.path_for(log).read_bytes(), random.Random(1).randbytes(2**19)):
        hints.write_bytes(data)
        assert requests_in(write_chat(other, [12]))[-1] == said_by(12)


@pytest.mark.parametrize("source", [{"seq": 99}, {"seq": 2}, {"count": 50}, {"count": None}])
def test_a_reference_to_nothing_breaks_the_chain(log, source):
    source = {"seq": 3, "offset": 0, "count": 1} | source
    write_log(log, [call_event(user_messages_from=source, new_user_messages=["Hi"])])
    with pytest.raises(BrokenChain, match=r"line 25: .*user messages"):
        requests_in(log)
