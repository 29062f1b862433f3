import socket

import pytest

from veto_core.servers.connection import PlainConnection, peek


@pytest.fixture
def ends():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.settimeout(7)
        connection = PlainConnection("unused")
        connection.sock = ours
        yield connection, theirs


def test_peeking_reads_nothing_and_keeps_the_timeout(ends):
    connection, theirs = ends
    assert peek(connection.sock) is None
    theirs.send(b"ab")
    assert (peek(connection.sock), connection.sock.recv(2)) == (b"a", b"ab")
    assert connection.sock.gettimeout() == 7


@pytest.mark.parametrize("spoil", [socket.socket.close, lambda theirs: theirs.send(b"HTTP")])
def test_a_connection_that_was_closed_or_holds_stray_bytes_is_not_used_again(ends, spoil):
    connection, theirs = ends
    assert connection.is_connected
    spoil(theirs)
    assert not connection.is_connected


@pytest.mark.parametrize("size", [0, 10, 2**16, 2**16 + 1])
def test_a_body_is_sent_once_behind_its_length(ends, size):
    connection, theirs = ends
    connection.request("POST", "/", b"x" * size)
    connection.close()
    head, body = b"".join(iter(lambda: theirs.recv(2**17), b"")).split(b"\r\n\r\n")
    assert body == b"x" * size
    assert head.count(b"Content-Length") == head.count(b"Content-Length: %d" % size) == 1
