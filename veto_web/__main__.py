"""How the local stack starts the web process."""

import argparse
import os
import socket
import sys
from collections.abc import Callable
from functools import partial
from wsgiref.types import WSGIApplication

from veto_core.errors import BadInput
from veto_core.interpreter import starting
from veto_core.snapshot import SnapshotFile
from veto_web.counter_files import shared_counters
from veto_web.server import serve
from veto_web.tokens import Tokens


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m veto_web")
    parser.add_argument("--fd", type=int, required=True, help="an inherited, listening socket")
    parser.add_argument("--processes", type=int, default=1)
    options = parser.parse_args()
    try:
        with socket.socket(fileno=os.dup(options.fd)) as listener:
            Tokens.from_environment().check_binding(listener.getsockname()[0])
    except BadInput as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    with shared_counters():
        serve(partial(_load_app, SnapshotFile.inherited()), options.fd, options.processes)


def _load_app(snapshots: SnapshotFile | None, draining: Callable[[], bool]) -> WSGIApplication:
    # Not at the top: gevent must patch `ssl` and `threading` first.
    with starting():
        from veto_runs.setup import Setup
        from veto_web.app import create_app
        from veto_web.settings_switch import SettingsSwitch

    return SettingsSwitch(snapshots, draining) if snapshots else create_app(Setup.load(), draining)


if __name__ == "__main__":
    main()
