"""The stand-in under gunicorn."""

from collections.abc import Callable
from wsgiref.types import WSGIApplication

from veto_web import server


def serve(fd: int, delay_s: float = 0.0) -> None:
    """Serve on a listening socket until a signal comes. One process, so that /stats is whole."""

    def load(_draining: Callable[[], bool]) -> WSGIApplication:
        from veto_web.stand_in.app import StandIn  # Only once gevent has patched `ssl`.

        return StandIn(delay_s)

    server.serve(load, fd)
