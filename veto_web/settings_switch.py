"""Giving each request the settings that are in force when it arrives."""

import threading
from collections.abc import Callable, Iterable
from functools import lru_cache
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from veto_core.errors import BadInput
from veto_core.snapshot import SnapshotFile
from veto_gate.api_error import ApiError
from veto_runs.setup import Setup
from veto_web.app import app_for
from veto_web.app_state import AppServices
from veto_web.errors import error_response


class SettingsSwitch:
    """A WSGI app that is built anew after each reload. A request in flight keeps the old one."""

    def __init__(self, snapshots: SnapshotFile, draining: Callable[[], bool]) -> None:
        self._snapshots = snapshots
        self._building = threading.Lock()
        self._earlier = lru_cache(maxsize=8)(self._services_of)
        self._built = snapshots.latest()
        self._services = AppServices(Setup.of(self._built), draining, self._earlier)
        self._app = app_for(self._services)

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        app = self._app if self._snapshots.latest() is self._built else self._rebuilt()
        return app(environ, start_response)

    def _rebuilt(self) -> WSGIApplication:
        with self._building:
            if (latest := self._snapshots.latest()) is not self._built:
                try:
                    services = self._services.with_setup(Setup.of(latest))
                    self._app = app_for(services)
                except BadInput as error:
                    # The reload checked these settings, so a file that they name has gone since.
                    message = f"The reloaded settings no longer load. {error}"
                    return error_response(ApiError(503, message))
                self._services, self._built = services, latest
        return self._app

    def _services_of(self, digest: str) -> AppServices | None:
        snapshot = self._snapshots.find(digest)
        return self._services.with_setup(Setup.of(snapshot)) if snapshot else None
