"""Disk and processor work, kept off the gevent loop that live calls share."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar, cast

from gevent import monkey
from gevent.hub import Hub, get_hub
from gevent.threadpool import ThreadPool

T = TypeVar("T")


def off_loop(work: Callable[[], T]) -> T:
    """Do `work` in a real thread. It must use no socket, and nothing of the request."""
    if not monkey.is_module_patched("socket"):
        return work()
    return result_of(cast("tuple[T] | Exception", _pool(get_hub()).spawn(attempt, work).get()))


def attempt(work: Callable[[], T]) -> tuple[T] | Exception:
    """gevent would print every exception that leaves a thread or a greenlet, expected or not."""
    try:
        return (work(),)
    except Exception as error:
        return error


def result_of(outcome: tuple[T] | Exception) -> T:
    if isinstance(outcome, Exception):
        raise outcome
    return outcome[0]


@cache
def _pool(hub: Hub) -> ThreadPool:
    """Not the hub's own pool, which resolves host names for live calls."""
    return ThreadPool(3, hub)
