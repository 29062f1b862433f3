"""Putting edited files in force in a running service: all of its processes take them, or none."""

import hashlib
import os
import secrets
import time
from contextlib import suppress
from pathlib import Path

from veto_cli.stack.local import LocalStack
from veto_cli.stack.reload_requests import UNCHANGED
from veto_core.audit.writer import open_run_log
from veto_core.config import PROXY_URL_VARIABLE, REDIS_URL_VARIABLE, Config
from veto_core.errors import BadInput, Unreachable, WorkFailed
from veto_core.formats.jsonio import Json
from veto_core.servers.http import Server
from veto_core.snapshot import Snapshot
from veto_runs.setup import Setup
from veto_web.app_state import AppServices
from veto_web.tokens import CLIENT_VARIABLE
from veto_worker.queue_names import is_judge_queue, judge_queues
from veto_worker.service_snapshot import Proposal, end_proposal, propose, queued_judges

_WORKERS_PATIENCE_S = 90.0
_LOOK_S = 0.1


class Reloader:
    def __init__(self, stack: LocalStack, overridden: frozenset[str] = frozenset()) -> None:
        """`overridden` are the keys that a flag has replaced, so that the file's have no effect."""
        self._stack = stack
        variables = {"redis_url": REDIS_URL_VARIABLE, "proxy.url": PROXY_URL_VARIABLE}
        self._overridden = overridden | {k for k, name in variables.items() if os.environ.get(name)}

    def reload(self, asked_by: str) -> str:
        """Says what has changed. Raises BadInput or WorkFailed, and then nothing has."""
        try:
            return self._reload(asked_by)
        except (BadInput, WorkFailed) as error:
            kind = BadInput if isinstance(error, BadInput) else WorkFailed
            raise kind(f"{error}\n{UNCHANGED}") from None
        except Exception as error:  # Not even a plug-in's own fault may end the service.
            raise WorkFailed(f"The reload failed: {error!r}\n{UNCHANGED}") from None

    def _reload(self, asked_by: str) -> str:
        stack, old = self._stack, self._stack.setup
        new = Setup.load(Path(old.config.source))
        self._refuse_fixed_settings(old.config, new.config)
        services = _checked_services(old.config, new)
        _check_agents_logs(old.config, services)
        stack.prepare_for(new)
        self._await_workers(old, new)
        event = _reload_event(old.snapshot, new.snapshot, asked_by)
        # The line comes first, so that no call is ruled by settings that the chain does not name.
        with stack.switching_to(new):
            services.audit_log("default").append([event])
        if not event["changed"]:
            return "Reloaded. No file had changed."
        return f"Reloaded. These files had changed: {', '.join(event['changed'])}."

    def _refuse_fixed_settings(self, old: Config, new: Config) -> None:
        before, after = _fixed_settings(old), _fixed_settings(new)
        if keys := [k for k in before if before[k] != after[k] and k not in self._overridden]:
            raise BadInput(
                f"{new.source}: {', '.join(keys)}: cannot change while the proxy runs. "
                "Undo that edit and reload again, or restart the proxy."
            )

    def _await_workers(self, old: Setup, new: Setup) -> None:
        """Until every judge worker has built the new judges, and each new queue is served."""
        stack, broker = self._stack, self._stack.shared_broker
        proposal: Proposal = {"id": secrets.token_hex(8), "judges": queued_judges(new)}
        added = set(judge_queues(new.judges)) - set(judge_queues(old.judges))
        deadline = time.monotonic() + _WORKERS_PATIENCE_S
        try:
            while proposal["judges"]:
                stack.publish_snapshot(new.snapshot)
                answers, living = propose(broker, proposal), broker.living_workers()
                if objections := [*filter(None, answers.values())]:
                    raise WorkFailed(objections[0])
                judging = {name for name, own in living.items() if any(map(is_judge_queue, own))}
                silent = ", ".join(sorted(judging - answers.keys()))
                unserved = ",".join(sorted(added.difference(*living.values())))
                if not (silent or unserved):
                    return
                late = time.monotonic() > deadline
                if silent and late:
                    raise WorkFailed(f"{silent} did not answer. Stop or restart that worker.")
                if late or not (silent or stack.runs_workers):
                    raise WorkFailed(
                        f"No worker would serve {unserved}. "
                        f"Start `vetobench worker --queues {unserved}`, and reload again."
                    )
                time.sleep(_LOOK_S)
        finally:
            with suppress(Unreachable):
                end_proposal(broker)


def _fixed_settings(config: Config) -> Json:
    proxy = {f"proxy.{key}": value for key, value in vars(config.proxy).items()}
    return {key: getattr(config, key) for key in ("runs_dir", "redis_url", "flower_url")} | proxy


def _checked_services(old: Config, new: Setup) -> AppServices:
    """As a web process will build them, which tries the environment's keys and the CA bundle."""
    services = AppServices(new)
    config, tokens = services.config, services.tokens
    tokens.check_agents(config)
    if old.agents and not (tokens.client or config.agents):
        raise BadInput(
            f"{config.source}: agents: without any, the proxy would ask for no key at all. "
            f"Keep one, or set {CLIENT_VARIABLE} and restart the proxy."
        )
    for name in config.routes:
        new.endpoint(name)
    for server in config.mcp_servers.values():
        Server(server.url, key_env=server.api_key_env, ca_bundle=config.ca_bundle)
    return services


def _check_agents_logs(old: Config, services: AppServices) -> None:
    """Only those that the edit concerns, so that one broken log holds up no other reload."""
    runs = {agent.run for agent in services.config.agents.values()}
    if old.audit.signing_key == services.config.audit.signing_key:
        runs -= {agent.run for agent in old.agents.values()}
    for run in sorted(filter(None, runs)):
        open_run_log(services.config, run).check()


def _reload_event(old: Snapshot, new: Snapshot, asked_by: str) -> Json:
    """With digests only, since a configuration may hold a password."""
    return {
        "event": "reload",
        "run": "default",
        "asked_by": asked_by,
        "changed": [name for name, data in new.files.items() if old.files.get(name) != data],
        "files": {name: hashlib.sha256(data).hexdigest() for name, data in new.files.items()},
    }
