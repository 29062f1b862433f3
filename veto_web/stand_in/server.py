"""The stand-in under gunicorn."""

from wsgiref.types import WSGIApplication

from gunicorn.app.base import BaseApplication


def serve(fd: int, delay_s: float = 0.0) -> None:
    """Serve on a listening socket until a signal comes. One process, so that /stats is whole."""

    class Application(BaseApplication):  # type: ignore[misc]
        def load_config(self) -> None:
            settings = {
                "bind": f"fd://{fd}",
                "worker_class": "gevent",
                "worker_connections": 4096,
                "keepalive": 75,
                "graceful_timeout": 2,
                "loglevel": "warning",
                "control_socket_disable": True,
            }
            for name, value in settings.items():
                if name in self.cfg.settings:
                    self.cfg.set(name, value)

        def load(self) -> WSGIApplication:
            from veto_web.stand_in.app import StandIn  # Only once gevent has patched `ssl`.

            return StandIn(delay_s)

    Application().run()
