"""The bearer tokens: the shared one and each agent's own for /v1, and the operators' for /api."""

import hmac
import ipaddress
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from veto_core.errors import BadInput

if TYPE_CHECKING:  # It loads `ssl`, and gunicorn's master imports us before gevent patches that.
    from veto_core.config import Agent, Config

CLIENT_VARIABLE = "VETOBENCH_TOKEN"
ADMIN_VARIABLE = "VETOBENCH_ADMIN_TOKEN"


@dataclass(frozen=True)
class Tokens:
    client: str | None = field(default=None, repr=False)
    admin: str | None = field(default=None, repr=False)
    agents: Mapping[str, str | None] = field(default_factory=dict, repr=False)
    """By name. Nobody gets in as an agent whose variable is not set."""

    @classmethod
    def from_environment(cls, agents: Mapping[str, "Agent"] | None = None) -> "Tokens":
        variables = {name: agent.token_env for name, agent in (agents or {}).items()}
        keys = {name: _read(variable) for name, variable in variables.items()}
        tokens = cls(_read(CLIENT_VARIABLE), _read(ADMIN_VARIABLE), keys)
        if tokens.admin and tokens.admin == tokens.client:
            raise BadInput(
                f"{CLIENT_VARIABLE} and {ADMIN_VARIABLE} are equal, so an agent could approve "
                "its own calls. Give them different values."
            )
        holders = {tokens.client: CLIENT_VARIABLE, tokens.admin: ADMIN_VARIABLE}
        for name, key in keys.items():
            own = f"agents.{name} ({variables[name]})"
            if key and holders.setdefault(key, own) != own:
                raise BadInput(
                    f"The key of {own} equals that of {holders[key]}, so the two cannot be told "
                    "apart. Give them different values."
                )
        return tokens

    def agent_with(self, offered: str) -> str | None:
        return next((name for name, key in self.agents.items() if _matches(key, offered)), None)

    def is_client(self, offered: str) -> bool:
        return _matches(self.client, offered)

    def is_admin(self, offered: str) -> bool:
        return _matches(self.admin, offered)

    def check_agents(self, config: "Config") -> None:
        """Raise BadInput if an agent has no key. An experiment's own stack needs none."""
        for name in (name for name, key in self.agents.items() if not key):
            raise BadInput(
                f"{config.source}: agents.{name}.token_env: the proxy's environment has no "
                f"{config.agents[name].token_env}. Set it to the agent's key, and start the proxy "
                "anew: a running process cannot be given a variable."
            )

    def check_binding(self, host: str) -> None:
        """Raise BadInput if other machines could reach `host` and a token is missing."""
        tokens = {CLIENT_VARIABLE: self.client, ADMIN_VARIABLE: self.admin}
        missing = [name for name, token in tokens.items() if not token]
        if missing and not is_loopback(host):
            raise BadInput(
                f"Listening on {host} lets other machines in, so it needs both tokens. "
                f"Set {' and '.join(missing)}, or listen on 127.0.0.1."
            )


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _read(variable: str) -> str | None:
    token = os.environ.get(variable, "").strip()
    if not (token.isascii() and token.isprintable()):
        raise BadInput(f"{variable} holds a line break or a non-ASCII character. Set it again.")
    return token or None


def _matches(token: str | None, offered: str) -> bool:
    return token is not None and hmac.compare_digest(
        token.encode(), offered.encode(errors="replace")
    )
