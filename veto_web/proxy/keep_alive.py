"""Comments that keep a stream's client waiting while a call, a ruling or a hold takes its time."""

from collections.abc import Generator, Iterator
from contextlib import closing

import gevent
from gevent.event import Event
from gevent.queue import Channel, Empty

from veto_gate.chat import sse

INTERVAL_S = 1.0
_PIECE_BYTES = 2**20


def kept_alive(events: Generator[bytes, None, None]) -> Iterator[bytes]:
    """`events` yields whole events, or empty bytes as a point at which it can be stopped."""
    channel: Channel[bytes | None] = Channel()
    unwanted = Event()

    def produce() -> None:
        try:
            with closing(events):
                for data in events:
                    if unwanted.is_set():
                        return
                    if data:
                        channel.put(data)
        finally:
            channel.put(None)

    producer = gevent.spawn(produce)
    data: bytes | None = b""
    try:
        while (data := _next(channel)) is not None:
            # gunicorn copies whatever it is given.
            for start in range(0, len(data), _PIECE_BYTES):
                yield data[start : start + _PIECE_BYTES]
    finally:
        # Never killed: a ruling or a hold that is under way must reach the log.
        unwanted.set()
        while data is not None:
            data = channel.get()
    producer.get()


def _next(channel: "Channel[bytes | None]") -> bytes | None:
    try:
        return channel.get(timeout=INTERVAL_S)
    except Empty:
        return sse.KEEP_ALIVE
