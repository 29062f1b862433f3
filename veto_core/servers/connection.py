"""Plain TCP connections, with as few system calls a request as they need."""

import socket
from collections.abc import Mapping
from typing import Any

from urllib3.connection import HTTPConnection

_SMALL_BODY_BYTES = 2**16


def peek(connection: socket.socket) -> bytes | None:
    """Its next byte, which stays unread. Empty once it is closed, and None while it is silent."""
    timeout = connection.gettimeout()
    connection.settimeout(0)
    try:
        return connection.recv(1, socket.MSG_PEEK)
    except BlockingIOError:
        return None
    except OSError:
        return b""
    finally:
        connection.settimeout(timeout)


class PlainConnection(HTTPConnection):
    """Not for TLS, whose sockets cannot peek."""

    _unsent_body = b""

    @property
    def is_connected(self) -> bool:
        """urllib3 polls, which under gevent takes a timer and a turn of the loop."""
        return self.sock is not None and peek(self.sock) is None

    def request(  # type: ignore[override]
        self,
        method: str,
        url: str,
        body: Any = None,
        headers: Mapping[str, str] | None = None,
        **options: Any,
    ) -> None:
        """A small body leaves in one packet with the headers, and so wakes the server once."""
        self._unsent_body = b""
        if isinstance(body, bytes) and len(body) <= _SMALL_BODY_BYTES:
            headers = {**(headers or {}), "Content-Length": str(len(body))}
            self._unsent_body, body = body, None
        super().request(method, url, body, headers, **options)

    def send(self, data: Any) -> None:
        body, self._unsent_body = self._unsent_body, b""
        super().send(data + body if body else data)
