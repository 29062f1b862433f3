"""One HTTP server that we call: pooled connections, verified TLS, failures in plain words."""

import os
import re
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from email.utils import parsedate_to_datetime
from functools import cache, lru_cache, partial
from typing import Any
from urllib.parse import urlsplit

import urllib3
from urllib3 import BaseHTTPResponse

from veto_core.errors import BadInput, Unreachable, WorkFailed
from veto_core.formats.jsonio import Json, dumps, loads
from veto_core.pacing import Pace
from veto_core.servers.connection import PlainConnection

CONNECT_TIMEOUT_S = 10.0
MAX_REPLY_BYTES = 256 * 2**20
_CHUNK_BYTES = 2**16
_KEPT_CONNECTIONS = 256

# Servers agree on no code for these, so their wording has to tell.
_TOO_LONG = re.compile(
    r"context[ _](length|window)|available context size|maximum (model|prompt) length"
    r"|(prompt|input) is too long|input token(s| count).{0,20} exceed|reduce the length"
    r"|exceeds? (the )?context limit|`inputs` tokens|request too large"
)
_FILTERED = re.compile(r"content[ _](filter|policy|management)|was flagged")
_NO_SUCH_MODEL = re.compile(
    r"model_(not_found|decommissioned)|(invalid|unknown|no such|not a valid)[ _]model"
    r"|model\b.{0,200}\b(not found|not exist)"
)
_WRONG_KEY = re.compile(r"api[ _]key")


class TimedOut(Unreachable):
    pass


class Refused(WorkFailed):
    """The server understood and said no, so the same request would fail again."""

    def __init__(self, message: str, status: int, code: str = "", param: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.param = param

    @property
    def context_overflow(self) -> bool:
        """The prompt does not fit."""
        return self.status == 413 or self._says(_TOO_LONG)

    @property
    def filtered(self) -> bool:
        return self._says(_FILTERED)

    @property
    def no_such_model(self) -> bool:
        return self.status == 404 or self._says(_NO_SUCH_MODEL)

    @property
    def of_this_request(self) -> bool:
        """Another prompt might pass. A wrong key, address or model name refuses all alike."""
        if self.context_overflow or self.filtered:
            return True
        return self.status in (400, 422) and not (self.no_such_model or self._says(_WRONG_KEY))

    def _says(self, words: re.Pattern[str]) -> bool:
        return bool(words.search(f"{self.code}: {self}".lower()))


class Server:
    """urllib3 directly: a `requests` session costs half as much again per request."""

    def __init__(
        self,
        base_url: str,
        *,
        key_env: str | None = None,
        ca_bundle: str | None = None,
        timeout_s: float = 600.0,
        title: str | None = None,
    ) -> None:
        """`title` stands for the address where an error status is reported."""
        self.base_url = base_url
        self._title = title or base_url
        self.timeout_s = timeout_s
        self._key_env = key_env
        self._key = os.environ.get(key_env, "").strip() if key_env else ""
        if not (self._key.isascii() and self._key.isprintable()):
            raise BadInput(f"{key_env} holds a line break or a non-ASCII character. Set it again.")
        self._headers = {"Content-Type": "application/json"}
        if self._key:
            self._headers["Authorization"] = f"Bearer {self._key}"
        self._way_to = lru_cache(maxsize=16)(partial(_way_to, _pool_for(base_url, ca_bundle)))

    def open(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        headers: Mapping[str, str] | None = None,
        timeout_s: float | None = None,
    ) -> BaseHTTPResponse:
        """Send a request and return once the headers are in, whatever the status."""
        timeout_s = timeout_s or self.timeout_s
        with self._explained():
            pool, target = self._way_to(self.base_url + path)
            return pool.urlopen(
                method,
                target,
                body=None if body is None else dumps(body),
                headers={**self._headers, **headers} if headers else self._headers,
                timeout=urllib3.Timeout(connect=min(timeout_s, CONNECT_TIMEOUT_S), read=timeout_s),
                retries=False,
                redirect=False,
                preload_content=False,
            )

    def chunks(self, response: BaseHTTPResponse) -> Iterator[bytes]:
        """The body as it arrives. Leaving early closes the connection, which stops the model."""
        pace, unpaced = Pace(), 0
        try:
            with self._explained():
                while chunk := response.read1(_CHUNK_BYTES, decode_content=True):
                    yield chunk
                    # A server that is faster than its reader never makes it wait.
                    if (unpaced := unpaced + len(chunk)) >= _CHUNK_BYTES:
                        unpaced = 0
                        pace()
        except BaseException:
            response.close()
            raise
        finally:
            response.release_conn()

    def read(self, response: BaseHTTPResponse, max_bytes: int = MAX_REPLY_BYTES) -> bytes:
        body = bytearray()
        for chunk in self.chunks(response):
            body += chunk
            if len(body) > max_bytes:
                raise WorkFailed(f"{self.base_url} answered with more than {max_bytes:,} bytes.")
        return bytes(body)

    def ask(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        headers: Mapping[str, str] | None = None,
        timeout_s: float | None = None,
    ) -> Json:
        """The JSON object of a 2xx answer. Raises Unreachable or Refused otherwise."""
        answer = self.ask_json(method, path, body, headers=headers, timeout_s=timeout_s)
        if not isinstance(answer, dict):
            raise self._unusable(dumps(answer))
        return answer

    def ask_json(self, method: str, path: str, body: Any = None, **options: Any) -> Any:
        """As `ask`, for an answer that need not be an object."""
        response = self.open(method, path, body, **options)
        data = self.read(response)
        if not 200 <= response.status < 300:
            raise self.failure(response, data)
        try:
            answer = loads(data)
        except ValueError:
            raise self._unusable(data) from None
        if isinstance(answer, dict) and answer.get("error"):
            raise self._unusable(data)
        return answer

    def failure(self, response: BaseHTTPResponse, data: bytes) -> WorkFailed:
        status = response.status
        message = f"{self._title} answered {status}: {self.message_in(data)}"
        if status in (401, 403) and self._key_env:
            mend = f"{'Check' if self._key else 'Set'} the key in {self._key_env}."
            message = f"{message.rstrip('.')}. {mend}"
        refusal = _refusal(message, status, data)
        # Some servers give a 429 or 500 for a prompt that is too long, which no second try mends.
        busy = status in (408, 429) and "request too large" not in message.lower()
        if busy or (status >= 500 and not refusal.context_overflow):
            return Unreachable(message, _retry_after_s(response.headers.get("Retry-After")))
        return refusal

    def message_in(self, data: bytes) -> str:
        """The gist of an error's body, be it OpenAI's shape, vLLM's bare string or a web page."""
        found = _error_in(data)
        found = found.get("message", found) if isinstance(found, dict) else found
        return " ".join(self.without_key(str(found).encode(errors="replace")).decode().split())[
            :600
        ]

    def _unusable(self, data: bytes) -> WorkFailed:
        message = f"{self.base_url} gave no usable answer: {self.message_in(data)}"
        refusal = _refusal(message, 200, data)
        return refusal if refusal.of_this_request else Unreachable(message)

    def key_as(self, header: str) -> dict[str, str]:
        """For a server that may want the key under this header, beside the bearer token."""
        return {header: self._key} if self._key else {}

    def without_key(self, data: bytes) -> bytes:
        """Some servers quote the key that they refuse."""
        return data.replace(self._key.encode(), b"[key]") if len(self._key) >= 6 else data

    @contextmanager
    def _explained(self) -> Iterator[None]:
        faults = urllib3.exceptions
        try:
            yield
        except faults.SSLError as error:
            raise Unreachable(
                f"TLS to {self.base_url} failed ({error}). For a private CA, set "
                "VETOBENCH_CA_BUNDLE or verify_tls to the path of its bundle."
            ) from None
        except faults.NewConnectionError as error:
            raise Unreachable(
                f"Cannot connect to {self.base_url} ({error.__cause__ or error}). "
                "Check that the server is up and the address is right."
            ) from None
        except faults.TimeoutError:
            raise TimedOut(
                f"{self.base_url} timed out. If it is only slow, raise timeout_s."
            ) from None
        except (faults.HTTPError, OSError) as error:
            raise Unreachable(f"The connection to {self.base_url} broke: {error}") from None


def _error_in(data: bytes) -> Any:
    try:
        found = loads(data)
    except ValueError:
        return data[:4000].decode(errors="replace")
    match found:
        case {"error": error} | [{"error": error}]:  # Gemini puts it in a list.
            return error
    return found


def _refusal(message: str, status: int, data: bytes) -> Refused:
    error = _error_in(data)
    facts = error if isinstance(error, dict) else {}
    return Refused(message, status, str(facts.get("code") or ""), str(facts.get("param") or ""))


def _pool_for(base_url: str, ca_bundle: str | None) -> urllib3.PoolManager:
    parts = urlsplit(base_url)
    options: Json = {"maxsize": _KEPT_CONNECTIONS}
    if parts.scheme == "https":
        options["ssl_context"] = _tls_context(ca_bundle)
    proxy = None
    if parts.hostname not in ("localhost", "127.0.0.1", "::1"):
        # Not at the top: it slows the start of every process, and loopback needs none of it.
        from requests import utils

        proxy = utils.select_proxy(base_url, utils.get_environ_proxies(base_url))
    if not proxy:
        return urllib3.PoolManager(**options)
    if any(login := utils.get_auth_from_url(proxy)):
        options["proxy_headers"] = urllib3.make_headers(proxy_basic_auth=":".join(login))
    return urllib3.ProxyManager(proxy if "://" in proxy else f"http://{proxy}", **options)


def _way_to(
    pools: urllib3.PoolManager, url: str
) -> tuple[urllib3.PoolManager | urllib3.HTTPConnectionPool, str]:
    """Whom to ask, and for what. The manager would work that out anew for every request."""
    if isinstance(pools, urllib3.ProxyManager):
        return pools, url
    pool = pools.connection_from_url(url)
    if pool.scheme == "http":
        pool.ConnectionCls = PlainConnection
    return pool, urllib3.util.parse_url(url).request_uri


@cache
def _tls_context(ca_bundle: str | None) -> ssl.SSLContext:
    """The public CAs and the user's own, since routes may need either."""
    from requests.utils import DEFAULT_CA_BUNDLE_PATH

    context = ssl.create_default_context()
    context.load_verify_locations(DEFAULT_CA_BUNDLE_PATH)
    if ca_bundle:
        try:
            context.load_verify_locations(ca_bundle)
        except OSError:
            raise BadInput(f"{ca_bundle}: holds no certificate. Give a PEM CA bundle.") from None
    return context


def _retry_after_s(header: str | None) -> float | None:
    if not header:
        return None
    if header.strip().replace(".", "", 1).isdecimal():
        return float(header)
    try:
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    except ValueError:
        return None
