"""How the local stack starts the web process."""

import argparse
import os
import shutil
import socket
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from wsgiref.types import WSGIApplication

from veto_core.config import Config, load_config
from veto_core.errors import BadInput
from veto_web.server import serve
from veto_web.tokens import Tokens


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m veto_web")
    parser.add_argument("--fd", type=int, required=True, help="an inherited, listening socket")
    parser.add_argument("--processes", type=int, default=1)
    options = parser.parse_args()
    try:
        # Read once, so that a process that replaces a dead one has its siblings' settings.
        config = load_config()
        with socket.socket(fileno=os.dup(options.fd)) as listener:
            Tokens.from_environment().check_binding(listener.getsockname()[0])
    except BadInput as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    with _shared_metrics():
        serve(partial(_load_app, config), options.fd, options.processes)


def _load_app(config: Config, draining: Callable[[], bool]) -> WSGIApplication:
    # Not at the top: gevent must patch `ssl` and `threading` first.
    from veto_web.app import create_app
    from veto_worker.setup import Setup

    return create_app(Setup(config), draining)


@contextmanager
def _shared_metrics() -> Iterator[None]:
    """A folder for each process's counters. In memory: a mapped file on a full disk is fatal."""
    memory = Path("/dev/shm")
    parent = memory if os.access(memory, os.W_OK) else None
    folder = tempfile.mkdtemp(prefix="vetobench-metrics-", dir=parent)
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
    master = os.getpid()
    try:
        yield
    finally:
        # gunicorn's workers leave through here too. One that outlived its master is the last.
        if os.getpid() == master or os.getppid() != master:
            shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main()
