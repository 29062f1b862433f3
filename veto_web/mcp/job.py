"""Work that goes on beside a request, which meanwhile looks after its client."""

from collections.abc import Callable
from typing import Generic, TypeVar

import gevent

from veto_core.off_loop import attempt, result_of

T = TypeVar("T")
LOOK_S = 1.0


class Job(Generic[T]):
    def __init__(self, work: Callable[[], T]) -> None:
        self._greenlet = gevent.spawn(attempt, work)

    def ends_within(self, seconds: float | None) -> bool:
        self._greenlet.join(seconds)
        return self._greenlet.ready()

    def kill(self) -> None:
        self._greenlet.kill()

    def result(self) -> T:
        return result_of(self._greenlet.get())
