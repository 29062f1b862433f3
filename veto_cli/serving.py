"""Keeping a proxy's stack up until the command is told to stop."""

import os
import signal
import time
from contextlib import suppress
from itertools import count

import click

from judges.without_user import notice
from veto_cli.reloading import Reloader
from veto_cli.stack.local import LocalStack
from veto_cli.stack.reload_requests import answer_request, take_requests
from veto_core.errors import BadInput, WorkFailed
from veto_runs.setup import Setup
from veto_web.tokens import Tokens
from veto_worker.celery_setup import PROXY_URL_VARIABLE
from veto_worker.queue_names import EPISODES, SCORING, judge_queues
from veto_worker.submissions import interrupt_all, resume_interrupted

_LOOK_S = 0.2
_LOOKS_A_ROUND = 15
_hangups: list[int] = []


def start_serving(stack: LocalStack, setup: Setup, host: str, port: int, workers: bool) -> None:
    Tokens.from_environment(setup.config.agents).check_agents(setup.config)
    stack.start_proxy(host, port)
    # At once: a command that sees the proxy answer must also find its card.
    stack.announce()
    stack.publish_snapshot()
    if workers:
        stack.start_workers([EPISODES, SCORING, *judge_queues(setup.judges)])
    stack.wait_until_ready()


def serve_until_stopped(
    stack: LocalStack, setup: Setup, overridden: frozenset[str] = frozenset()
) -> None:
    """`overridden` are the configuration's keys that a flag has replaced."""
    reload_on_hangup()
    click.echo(f"Proxy at {stack.local_url}/v1, dashboard at {stack.local_url}/. Ctrl-C stops.")
    _introduce_mcp_servers(stack.local_url, setup)
    reloader = Reloader(stack, overridden)
    # The coordinators that we start again inherit this.
    os.environ.update(stack.environment | {PROXY_URL_VARIABLE: stack.proxy_url})
    try:
        for look in count():
            if look % _LOOKS_A_ROUND == 0:
                stack.publish_snapshot()
                with suppress(OSError):
                    resume_interrupted(stack.setup)
            if _hangups:
                _hangups.clear()
                _reload(reloader, "SIGHUP")
            for request in take_requests(stack.folder):
                answer_request(request, _reload(reloader, "vetobench reload"))
            time.sleep(_LOOK_S)
    except KeyboardInterrupt:
        interrupt_all(setup.config.runs_dir)


def reload_on_hangup() -> None:
    """The handler only takes note, since it may interrupt a reload."""
    signal.signal(signal.SIGHUP, lambda number, _: _hangups.append(number))


def _reload(reloader: Reloader, asked_by: str) -> str | Exception:
    outcome: str | Exception
    try:
        outcome = reloader.reload(asked_by)
    except (BadInput, WorkFailed) as error:
        outcome = error
    with suppress(OSError):  # A terminal that closes sends SIGHUP too.
        click.echo(outcome if isinstance(outcome, str) else f"Error: {outcome}", err=True)
    return outcome


def _introduce_mcp_servers(url: str | None, setup: Setup) -> None:
    for server in setup.config.mcp_servers.values():
        arm = setup.config.force_arm or server.arm
        lines = notice(setup.judges.gate(arm.gate)) if arm.gate else []
        click.echo("\n".join([f"MCP at {url}/mcp/{server.name}, in the arm {arm}.", *lines]))
