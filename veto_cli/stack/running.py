"""How commands find a `vetobench proxy` that is running already.

A hook imports this before every tool call, so it must not import Celery or Redis.
"""

import fcntl
import os
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from veto_core.config import PROXY_URL_VARIABLE, Config, redis_url_of
from veto_core.errors import WorkFailed
from veto_core.formats.jsonio import dumps, loads
from veto_core.servers.http import Server
from veto_runs.lease import try_lock

_CARD = "proxy.json"


@dataclass(frozen=True)
class RunningProxy:
    url: str
    redis_url: str


def leave_card(
    config: Config, folder: Path, url: str, private_redis_url: str | None, held: ExitStack
) -> None:
    """Say where we serve, for as long as we hold the file. A configured URL may hold a password."""
    card = held.enter_context((folder / _CARD).open("wb", buffering=0))
    facts = {"config": _file_of(config), "url": url, "redis_url": private_redis_url}
    card.write(dumps({"version": 1, **facts}))
    fcntl.flock(card, fcntl.LOCK_EX)


def find_proxy(config: Config) -> RunningProxy | None:
    """One that shares our runs directory and Redis, or else one at the configured address."""
    configured = redis_url_of(config)
    for path in sorted(config.runs_dir.glob(f".stack/*/{_CARD}")):
        match _held_card(path):
            case {"url": str(url), "redis_url": str(own), "config": str(file)}:
                if file == _file_of(config):
                    return RunningProxy(url, own)
            case {"url": str(url), "redis_url": None} if configured:
                return RunningProxy(url, configured)
    url = os.environ.get(PROXY_URL_VARIABLE) or config.proxy.address
    if configured and answers(url, "/healthz", config.ca_bundle):
        return RunningProxy(url, configured)
    return None


def find_service(config: Config) -> str | None:
    """The address of a proxy to ask. One that the user has named needs no Redis in common."""
    if running := find_proxy(config):
        return running.url
    named = os.environ.get(PROXY_URL_VARIABLE) or config.proxy.url
    if named and not redis_url_of(config) and answers(named, "/healthz", config.ca_bundle):
        return named
    return None


def serving_folders(config: Config) -> list[Path]:
    """The stack folder of each proxy that runs with this configuration's file."""
    cards = {path: _held_card(path) for path in config.runs_dir.glob(f".stack/*/{_CARD}")}
    return sorted(
        path.parent
        for path, card in cards.items()
        if isinstance(card, dict) and card.get("config") == _file_of(config)
    )


def is_serving(folder: Path) -> bool:
    return _held_card(folder / _CARD) is not None


def _held_card(path: Path) -> object:
    """None where its proxy has ended, or it is damaged. The command then starts its own stack."""
    with suppress(OSError, ValueError), path.open("rb") as file:
        if not try_lock(file.fileno(), fcntl.LOCK_SH):
            return loads(file.read())
    return None


def answers(url: str, path: str, ca_bundle: str | None = None) -> bool:
    server = Server(url, ca_bundle=ca_bundle, timeout_s=3)
    try:
        response = server.open("GET", path)
        server.read(response)
    except WorkFailed:
        return False
    return response.status == 200


def _file_of(config: Config) -> str:
    return str(Path(config.source).resolve())
