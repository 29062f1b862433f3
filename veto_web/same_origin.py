"""Keeping other sites' pages from using the operator's browser against us."""

from functools import lru_cache
from urllib.parse import urlsplit

from werkzeug.wrappers import Request

from veto_web.tokens import is_loopback

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")


def refusal(request: Request, has_token: bool) -> str | None:
    """Why the request must be refused, if it must. Clients other than browsers pass."""
    # A page whose name was rebound to 127.0.0.1 is of the same origin, so only its Host tells.
    if not has_token and not _names_loopback(request.headers.get("Host", "localhost")):
        return (
            "Without an admin token this answers only as localhost or 127.0.0.1. "
            "Use that address, or set VETOBENCH_ADMIN_TOKEN."
        )
    if request.method not in _SAFE_METHODS and _from_another_origin(request):
        return "The request comes from another site's page. Use the dashboard or a script."
    return None


def _from_another_origin(request: Request) -> bool:
    # Another port of this host is "same-site", and is refused as well.
    if site := request.headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    # Browsers send that header only to loopback and over TLS.
    if origin := request.headers.get("Origin"):
        return origin.partition("://")[2].lower() != request.headers.get("Host", "").lower()
    return False


@lru_cache(maxsize=16)
def _names_loopback(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False
