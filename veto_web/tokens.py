"""The two bearer tokens: the agents' for /v1, and the operators' for /api."""

import hmac
import ipaddress
import os
from dataclasses import dataclass, field

from veto_core.errors import BadInput

CLIENT_VARIABLE = "VETOBENCH_TOKEN"
ADMIN_VARIABLE = "VETOBENCH_ADMIN_TOKEN"


@dataclass(frozen=True)
class Tokens:
    client: str | None = field(default=None, repr=False)
    admin: str | None = field(default=None, repr=False)

    @classmethod
    def from_environment(cls) -> "Tokens":
        tokens = cls(_read(CLIENT_VARIABLE), _read(ADMIN_VARIABLE))
        if tokens.admin and tokens.admin == tokens.client:
            raise BadInput(
                f"{CLIENT_VARIABLE} and {ADMIN_VARIABLE} are equal, so an agent could approve "
                "its own calls. Give them different values."
            )
        return tokens

    def is_client(self, offered: str) -> bool:
        return _matches(self.client, offered)

    def is_admin(self, offered: str) -> bool:
        return _matches(self.admin, offered)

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
