"""The services of one command: those of a running proxy, or else its own, started as needed."""

import os
import socket
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Self

from redis import RedisError

from veto_cli.stack.private_redis import claim_folder, discard_cache, private_redis
from veto_cli.stack.running import answers, find_proxy, leave_card
from veto_cli.stack.stand_in import ALIAS, stand_in_service
from veto_cli.stack.supervisor import Service, Supervisor
from veto_core.config import Config, ProxySettings
from veto_core.errors import BadInput, Unreachable, WorkFailed
from veto_core.interpreter import python_module
from veto_core.snapshot import DESCRIPTOR_VARIABLE, Snapshot, SnapshotFile
from veto_runs.setup import Setup
from veto_web.tokens import Tokens
from veto_worker.broker import Broker, redis_url_of
from veto_worker.celery_setup import PROXY_URL_VARIABLE, REDIS_URL_VARIABLE
from veto_worker.queue_names import ALL_JUDGES, EPISODES, SCORING, is_judge_queue, judge_queues
from veto_worker.service_snapshot import keep_snapshots, publish

DEFAULT_CONCURRENCY = 1024
_DRAIN_S = 35.0
_PROXY = "proxy"
_WORKERS = ("episode worker", "judge worker", "scoring worker")


def listen(host: str, port: int) -> socket.socket:
    """Bound here and handed down, so that requests wait out a restart of the server."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise BadInput(
            f"Cannot listen on {host}:{port}: {reason}. Choose another with --port or --host."
        ) from None


class LocalStack:
    def __init__(self, setup: Setup, *, serving: bool = False, join: bool = True) -> None:
        """`serving` is for `vetobench proxy`, which joins no other, and drains before it stops."""
        self.setup, self._config = setup, setup.config
        self._snapshots = {setup.snapshot.digest: setup.snapshot}
        self._earlier_queues: frozenset[str] = frozenset()
        self._serving = serving
        self._held = ExitStack()
        self._running = find_proxy(setup.config) if join and not serving else None
        self._started: set[str] = set()
        self._own_url: str | None = None
        self._private_redis_url: str | None = None

    def __enter__(self) -> Self:
        self._start_stand_in(self._config)
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    @property
    def joined(self) -> bool:
        return self._running is not None

    @property
    def proxy_url(self) -> str:
        if self._running:
            return self._running.url
        given = os.environ.get(PROXY_URL_VARIABLE) or self._config.proxy.url
        return given if given and not self._private_redis_url else self.local_url

    @property
    def local_url(self) -> str:
        assert self._own_url, "the proxy is started first"
        return self._own_url

    @property
    def folder(self) -> Path:
        return self._folder[0]

    @property
    def shared_broker(self) -> Broker:
        return self._broker

    @property
    def runs_workers(self) -> bool:
        return bool(self._started & {*_WORKERS})

    def broker(self, queues: Collection[str], *, proxy: bool = False) -> Broker:
        if self._running:
            return self._broker
        if proxy and self._own_url is None:
            settings = self._config.proxy
            # Workers elsewhere know one address only. Otherwise any free port will do.
            shared = settings.url and redis_url_of(self._config)
            self.start_proxy(*((settings.host, settings.port) if shared else ("127.0.0.1", 0)))
        self.start_workers(queues)
        self.wait_until_ready()
        return self._broker

    def start_proxy(self, host: str, port: int) -> None:
        Tokens.from_environment().check_binding(host)
        listener = self._held.enter_context(listen(host, port))
        self._own_url = ProxySettings(host, listener.getsockname()[1]).address
        processes = self._config.proxy.processes
        command = python_module("veto_web", "--fd", listener.fileno(), "--processes", processes)
        self._start(_PROXY, command, [listener.fileno()])

    def start_workers(self, queues: Collection[str]) -> None:
        judging = {*judge_queues(self.setup.judges), *filter(is_judge_queue, queues)}
        groups = ([EPISODES], [*sorted(judging), ALL_JUDGES], [SCORING])
        for name, own in zip(_WORKERS, groups, strict=True):
            if name not in self._started and set(own) & set(queues):
                self._start(name, python_module("veto_worker", DEFAULT_CONCURRENCY, *own))

    def wait_until_ready(self) -> None:
        self.supervisor.wait_until(self._ready, "The stack")

    def announce(self) -> None:
        """Let other commands in this runs directory use this stack."""
        leave_card(
            self._config, self._folder[0], self.local_url, self._private_redis_url, self._held
        )

    def publish_snapshot(self, *proposed: Snapshot) -> None:
        """For workers that were started apart, or before a reload. It lasts for half a minute."""
        with suppress(Unreachable):
            keep_snapshots(self._broker, self._snapshots | {own.digest: own for own in proposed})
            publish(self._broker, self.setup, self._earlier_queues)

    def prepare_for(self, setup: Setup) -> None:
        """Start what a reload's settings need, and the present ones do not."""
        self._start_stand_in(setup.config)
        if self.runs_workers:
            self.start_workers(judge_queues(setup.judges))
        if self.supervisor.is_starting:
            self.wait_until_ready()

    @contextmanager
    def switching_to(self, setup: Setup) -> Iterator[None]:
        """If the block ends well, each request from then on is served by this setup."""
        with SnapshotFile(self._snapshot).adding(setup.snapshot):
            yield
        self._earlier_queues |= {*judge_queues(self.setup.judges)}
        self._snapshots[setup.snapshot.digest], self.setup = setup.snapshot, setup
        self.publish_snapshot()

    @cached_property
    def environment(self) -> dict[str, str]:
        """What a process needs to join this stack."""
        config_file = str(Path(self._config.source).absolute())
        return {"VETOBENCH_CONFIG": config_file, REDIS_URL_VARIABLE: self._broker.url}

    @cached_property
    def supervisor(self) -> Supervisor:
        _ = self._folder, self._snapshot  # Taken first, so that they are released last.
        supervisor = Supervisor()
        # Requests in flight need the judges, and everything needs Redis.
        waves = [[_PROXY], _WORKERS] if self._serving else [[_PROXY, *_WORKERS]]
        self._held.callback(supervisor.stop, waves)
        return supervisor

    @cached_property
    def _folder(self) -> tuple[Path, int]:
        return claim_folder(self._config.runs_dir, self._held)

    @cached_property
    def _snapshot(self) -> int:
        return self._held.enter_context(self.setup.snapshot.descriptor())

    @cached_property
    def _broker(self) -> Broker:
        if self._running:
            return Broker(self._running.redis_url)
        if url := redis_url_of(self._config):
            broker = Broker(url)
            # A proxy starts all the same: it rules by fail_policy until Redis is back.
            if not self._serving:
                broker.workers()
            return broker
        service, self._private_redis_url = private_redis(*self._folder)
        broker = Broker(self._private_redis_url)
        self.supervisor.start(service)
        try:
            self.supervisor.wait_until(lambda: _pings(broker), "Redis")
        except WorkFailed:
            if not discard_cache(self._folder[0]):
                raise
            self.supervisor.restart(service)
            self.supervisor.wait_until(lambda: _pings(broker), "Redis")
        # Only verdicts are worth keeping from an earlier stack.
        broker.forget_work([EPISODES, SCORING, *judge_queues(self.setup.judges)])
        return broker

    def _start_stand_in(self, config: Config) -> None:
        if ALIAS in config.routes:
            log = self.folder / "stand-in.log"
            if service := stand_in_service(config, log, self._held):
                self.supervisor.start(service)

    def _start(self, name: str, command: list[str], descriptors: Collection[int] = ()) -> None:
        env = self.environment | {DESCRIPTOR_VARIABLE: str(self._snapshot)}
        if self._own_url:
            env[PROXY_URL_VARIABLE] = self.proxy_url if name == _PROXY else self._own_url
        log = None if self._serving else self._folder[0] / f"{name.replace(' ', '-')}.log"
        grace_s = _DRAIN_S if self._serving and name == _PROXY else 2.0
        if name in _WORKERS and self._private_redis_url:
            # Their senders stop with them, and an idle Celery worker takes over 2 s to notice.
            grace_s = 0.0
        inherited = [*descriptors, self._snapshot]
        self.supervisor.start(Service(name, command, env, inherited, log, grace_s))
        self._started.add(name)

    def _ready(self) -> bool:
        if self._own_url and not answers(self._own_url, "/healthz"):
            return False
        if not (ours := self.supervisor.pids(_WORKERS)):
            return True
        try:
            living = self._broker.living_workers()
        except Unreachable:
            return self._serving and not self._private_redis_url
        here = socket.gethostname()
        return all(any(name.endswith(f"-{pid}@{here}") for name in living) for pid in ours)


def _pings(broker: Broker) -> bool:
    try:
        return bool(broker.redis.ping())
    except RedisError:
        return False
