import hashlib
import os
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.support.audit_logs import call_event, check_with_hashlib, write_log
from veto_core.audit.chain import Head, head_path, parse_head, seal, unseal
from veto_core.audit.reader import BrokenChain, read_chain, verify
from veto_core.errors import WorkFailed

TEXT = st.text(st.characters(exclude_categories=())) | st.just(',"hash":"' + "0" * 64 + '"}\n')
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(st.just("hash") | st.text(), inner),
    max_leaves=8,
)


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path / "run.jsonl", (call_event(f"c{n}") for n in range(1, 6)))


def forged(after_line):
    before = unseal(after_line)
    return seal(call_event("forged"), Head(before["seq"], before["hash"]), "now")[0]


TAMPERING = {
    "edited": (lambda a: [*a[:2], a[2].replace(b"allow", b"deny"), *a[3:]], 3, "edited"),
    "edited and sealed again": (lambda a: [*a[:2], forged(a[1]), *a[3:]], 4, "replaced"),
    "last sealed again": (lambda a: [*a[:4], forged(a[3])], 5, "head file"),
    "removed": (lambda a: a[:1] + a[2:], 2, "removed"),
    "first removed": (lambda a: a[1:], 1, "removed"),
    "reordered": (lambda a: [a[0], a[2], a[1], *a[3:]], 2, "moved"),
    "doubled": (lambda a: a[:3] + a[2:], 4, "inserted"),
    "inserted": (lambda a: [*a[:2], forged(a[1]), *a[2:]], 4, "inserted"),
    "text inserted": (lambda a: [a[0], b"hello\n", *a[1:]], 2, "no audit line"),
    "joined": (lambda a: [a[0].rstrip(), *a[1:]], 1, "edited"),
    "end cut off": (lambda a: a[:3], 4, "cut off"),
    "emptied": (lambda a: [], 1, "cut off"),
    "cut in mid-line": (lambda a: [*a[:4], a[4][:-9]], 5, "cut off"),
    "torn": (lambda a: [*a, forged(a[4])[:-9]], 6, "torn"),
}


@pytest.mark.parametrize(("change", "line", "cause"), TAMPERING.values(), ids=TAMPERING)
def test_tampering_is_found_and_its_line_named(log, change, line, cause):
    log.write_bytes(b"".join(change(log.read_bytes().splitlines(keepends=True))))
    with pytest.raises(BrokenChain, match=f"line {line}: .*{cause}"):
        verify(log)


def test_a_change_to_any_byte_is_found_in_its_line(tmp_path):
    log = write_log(tmp_path / "run.jsonl", [{"event": "a"}, {"event": "b"}])
    data = log.read_bytes()
    for at in range(len(data)):
        log.write_bytes(data[:at] + bytes([data[at] ^ 0x40]) + data[at + 1 :])
        with pytest.raises(BrokenChain) as caught:
            verify(log)
        assert caught.value.line == data.count(b"\n", 0, at) + 1


def test_a_head_kept_elsewhere_shows_a_cut_that_took_the_head_file_too(log):
    hashes = [record["hash"] for record in read_chain(log)]
    log.write_bytes(b"".join(log.read_bytes().splitlines(keepends=True)[:3]))
    head_path(log).unlink()
    assert verify(log) == verify(log, hashes[1]) == (3, hashes[2])
    with pytest.raises(BrokenChain, match="cut off"):
        verify(log, hashes[4])


def test_a_damaged_head_file_is_no_pass(log):
    head_path(log).write_text('{"seq": 5}')
    with pytest.raises(WorkFailed, match="head file"):
        verify(log)


def test_a_pipe_is_read_to_its_end(log):
    reading, writing = os.pipe()
    os.write(writing, log.read_bytes().replace(b'"c4"', b'"c9"'))
    os.close(writing)
    with pytest.raises(BrokenChain, match="line 4"):
        verify(Path(f"/dev/fd/{reading}"))
    os.close(reading)


@given(JSON)
@example([2**70, "\ud800", "\u2028\r"])
def test_any_arguments_come_back_exactly_and_check_with_hashlib_alone(tmp_path_factory, value):
    log = write_log(tmp_path_factory.mktemp("any") / "run.jsonl", [{"arguments": value}] * 2)
    assert check_with_hashlib(log) == list(read_chain(log))
    assert [record["arguments"] for record in read_chain(log)] == [value, value]


@given(st.binary() | st.text('{}[]":,\\ 01aeseq').map(str.encode))
@example(b"[" * 100_000)
@example(b'{"schema":"vetobench/v2","seq":true')
@example(b'{"schema":"vetobench/v9","seq":1')
def test_noise_is_refused_in_words_even_under_its_right_hash(noise):
    sealed = b'%s,"hash":"%s"}' % (noise, hashlib.sha256(noise).hexdigest().encode())
    for line in (noise, sealed):
        with pytest.raises(ValueError, match=r"^it "):
            unseal(line)
    with pytest.raises(ValueError):
        parse_head(noise)
