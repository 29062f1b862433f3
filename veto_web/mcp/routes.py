"""The route /mcp/NAME, and its failures as JSON-RPC errors."""

from collections.abc import Generator, Iterator
from contextlib import closing

from flask import Blueprint, Response, request

from veto_core.errors import suggest
from veto_core.formats.jsonio import dumps
from veto_core.servers.http import Server
from veto_gate.api_error import EXPECTED, ApiError
from veto_gate.mcp.headers import check_routing
from veto_gate.mcp.messages import INTERNAL_ERROR, INVALID_REQUEST, McpError, read_client
from veto_web import metrics
from veto_web.app_state import AppServices
from veto_web.bodies import read_bytes
from veto_web.mcp.exchange import EVENTS, Exchange, Piece, StreamStart, Whole, event_of
from veto_web.proxy.answers import UNBUFFERED

_FAILURES = (McpError, *EXPECTED)


def blueprint(services: AppServices) -> Blueprint:
    routes, config = Blueprint("mcp", __name__), services.config
    for kind in _FAILURES:
        routes.register_error_handler(kind, _error_response)
    routes.after_request(metrics.counted)
    servers = {
        name: Server(own.url, key_env=own.api_key_env, ca_bundle=config.ca_bundle)
        for name, own in config.mcp_servers.items()
    }

    @routes.route("/mcp/<name>", methods=["POST", "GET", "DELETE"], strict_slashes=False)
    def serve(name: str) -> Response:
        _check_origin()
        if name not in servers:
            hint = suggest(name[:100], servers)
            raise ApiError(404, f"No server under mcp_servers has this name. {hint}")
        data = read_bytes(config.limits) if request.method == "POST" else b""
        try:
            headers = {key.lower(): value for key, value in request.headers}
            sent = None
            if request.method == "POST":
                check_routing(headers, sent := read_client(data, config.limits.nesting))
            own = config.mcp_servers[name]
            exchange = Exchange(services, own, servers[name], request.environ, headers)
            return _response(exchange.pieces(request.method, sent), data)
        except _FAILURES as error:
            return _error_response(error, data)

    return routes


def _check_origin() -> None:
    """The protocol asks for this of every request, whatever its method or token."""
    origin = request.headers.get("Origin")
    if origin and origin.partition("://")[2].lower() != request.host.lower():
        raise ApiError(403, "The request comes from another site's page. Use an MCP client.")


def _response(pieces: Generator[Piece, None, None], data: bytes) -> Response:
    start = next(piece for piece in pieces if not isinstance(piece, bytes))
    if isinstance(start, Whole):
        pieces.close()
        return Response(start.body, start.status, start.headers, content_type="application/json")
    response = Response(_events(pieces, data), 200, start.headers | UNBUFFERED, EVENTS)
    response.call_on_close(pieces.close)
    return response


def _events(pieces: Generator[Piece, None, None], data: bytes) -> Iterator[bytes]:
    with closing(pieces):
        yield b""  # Sends the headers.
        try:
            for piece in pieces:
                if not isinstance(piece, StreamStart):
                    yield event_of(piece.body) if isinstance(piece, Whole) else piece
        except _FAILURES as error:
            # A stream that answers no request just ends, and its client opens another.
            if data:
                yield event_of(dumps(_as_mcp(error).answer_to(data)))


def _error_response(error: Exception, data: bytes = b"") -> Response:
    failure = _as_mcp(error)
    headers = error.headers if isinstance(error, ApiError) else {}
    body = dumps(failure.answer_to(data))
    return Response(body, failure.status, headers, content_type="application/json")


def _as_mcp(error: Exception) -> McpError:
    if isinstance(error, McpError):
        return error
    failure = ApiError.of(error)
    code = INVALID_REQUEST if failure.status < 500 else INTERNAL_ERROR
    return McpError(str(failure), code, failure.status)
