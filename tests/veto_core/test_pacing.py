import json
import random
import subprocess
import sys
from unittest.mock import Mock

import pytest

from tests.support.fake_server import Reply
from veto_core.formats.jsonio import digest, loads_strict, paced_digest
from veto_core.pacing import PIECE, count_in
from veto_core.servers.http import Server


def test_a_socket_is_served_in_the_middle_of_paced_work():
    script = """
from gevent import monkey; monkey.patch_all()
import gevent, socket, time
from veto_core.pacing import paced
ours, theirs = socket.socketpair()
other = gevent.spawn(theirs.recv, 1)
gevent.sleep(0)
ours.send(b"x")
for step in paced(range(9)):
    if other.ready():
        break
    until = time.perf_counter() + 0.003
    while time.perf_counter() < until:
        pass
print(step)
"""
    assert int(subprocess.check_output([sys.executable, "-c", script])) <= 2


@pytest.mark.parametrize(("size", "pauses"), [(2**10, False), (2**20, True)])
def test_a_long_answer_that_never_makes_its_reader_wait_is_paced(server, monkeypatch, size, pauses):
    monkeypatch.setattr("veto_core.servers.http.Pace", lambda: pace)
    server.respond, pace, client = lambda request: Reply(b"x" * size), Mock(), Server(server.url)
    assert len(client.read(client.open("POST", "/", {}))) == size
    assert pace.called == pauses


def test_a_digest_in_pieces_is_that_of_the_whole():
    draw = random.Random(0)
    items = [1, "é", {"a": [None, 2.5]}, [], "x" * PIECE, 2**70, "\ud800"]
    for _ in range(60):
        value = draw.choices(items[: draw.randint(1, 7)], k=draw.choice((0, 3, 33, 50)))
        assert paced_digest(value) == digest(value)


def test_long_json_is_read_as_strictly_as_short():
    padding = json.dumps("x" * PIECE)
    assert loads_strict(f'[{padding}, {{"a": 1}}]', pausing=True)[1] == {"a": 1}
    for fault in ('{"a": 1, "a": 2}', "NaN", "1e999", "[" * 300 + "]" * 300):
        with pytest.raises(ValueError, match=r"twice|finite|nested"):
            loads_strict(f"[{padding}, {fault}]", pausing=True)


def test_marks_are_counted_across_pieces():
    assert count_in(b"a,[" * PIECE, b",[{") == 2 * PIECE
