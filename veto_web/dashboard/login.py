"""Signing in with the admin token.

Browsers send a cookie to every port of a host, so any server on this machine that the operator
visits, an agent's too, gets a copy. The cookie therefore only lets its holder look. Acting also
takes a key that is handed over once, at sign-in, and kept in storage that is bound to our port.
"""

import hashlib
import hmac
import secrets

from flask import Request
from itsdangerous import BadData, Signer, TimestampSigner
from werkzeug.wrappers import Response

KEY_HEADER = "X-Action-Key"
_LIFETIME_S = 12 * 3600


class Login:
    """Keeps nothing, so it holds across processes and restarts. A new token ends every session."""

    def __init__(self, admin_token: str) -> None:
        self._sessions = TimestampSigner(admin_token, "session", digest_method=hashlib.sha256)
        self._keys = Signer(admin_token, "action-key", digest_method=hashlib.sha256)

    def begin(self, request: Request, response: Response) -> str:
        """Set the cookie. Returns the key for actions."""
        session = secrets.token_urlsafe(16)
        response.set_cookie(
            _cookie_name(request),
            self._sessions.sign(session).decode(),
            max_age=_LIFETIME_S,
            httponly=True,
            samesite="Lax",
            secure=request.is_secure,
        )
        return self._keys.get_signature(session).decode()

    def end(self, request: Request, response: Response) -> None:
        response.delete_cookie(_cookie_name(request))

    def may_look(self, request: Request) -> bool:
        return self._session(request) is not None

    def may_act(self, request: Request) -> bool:
        session = self._session(request)
        offered = request.headers.get(KEY_HEADER, "").encode(errors="replace")
        return session is not None and hmac.compare_digest(
            self._keys.get_signature(session), offered
        )

    def _session(self, request: Request) -> bytes | None:
        try:
            return self._sessions.unsign(request.cookies[_cookie_name(request)], _LIFETIME_S)
        except (KeyError, BadData):
            return None


def _cookie_name(request: Request) -> str:
    """With the port, so that two dashboards on one host do not sign each other out."""
    port = request.host.rpartition(":")[2]
    return f"vetobench-{port}" if port.isascii() and port.isdecimal() else "vetobench"
