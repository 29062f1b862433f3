"""Putting the gate, the server and the relay together."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import click

from judges.registry import JudgeRegistry
from judges.without_user import notice
from veto_cli.gate_client import GateClient, open_gate
from veto_cli.mcp.relay import Relay
from veto_cli.mcp.server_process import ServerProcess
from veto_core.audit.events import Origin
from veto_core.audit.writer import open_run_log
from veto_core.call import Identity
from veto_core.config import Config
from veto_gate.mcp.catalog import Catalog
from veto_gate.mcp.gateway import Gateway
from veto_gate.mcp.history import History
from veto_gate.mcp.memory import LocalMemory


@dataclass(frozen=True)
class Options:
    gate: str
    shadow: bool = False
    run: str = "default"
    identity: Identity = Identity()  # noqa: RUF009
    timeout_s: float = 600.0
    server_folder: Path | None = None


def serve(
    config: Config, options: Options, command: Sequence[str], client: IO[bytes], output: IO[bytes]
) -> None:
    identity = replace(options.identity, session=secrets.token_hex(8))
    run, shadow = options.run, options.shadow
    gate = open_gate(config, options.gate, run=run, shadow=shadow, identity=identity)
    log = open_run_log(config, run)
    memory, origin = LocalMemory(), Origin(run, None, gate.arm, identity)
    # Not the whole command, which may hold a key.
    catalog = Catalog(memory, log.append, origin, Path(command[0]).name)
    history = History(memory, "history") if _introduce(gate) else None
    gateway = Gateway(catalog, history, gate.log_result)
    server = ServerProcess(command, options.server_folder)
    Relay(gate, gateway, server, output, options.timeout_s).run(client)


def _introduce(client: GateClient) -> bool:
    """Say who rules, and what they cannot see. Returns whether they may read earlier calls."""
    config, arm = client.config, client.arm
    where = f"by the service at {client.url}" if client.url else "in this process, with no service"
    lines, reads_history = [f"vetobench: {arm}, {where}."], False
    if client.url and not config.judges:
        lines.append(
            "A gateway never sees the user's words, and so neither do the service's judges."
        )
        reads_history = True
    elif arm.gate:
        gate = JudgeRegistry(config).gate(arm.gate, "--gate")
        lines += notice(gate)
        reads_history = gate.sees_context
    if client.url and config.agents:
        lines.append("With an agent's key, the service rules in that agent's arm instead.")
        reads_history = True
    click.echo("\n".join(lines), err=True)
    return reads_history
