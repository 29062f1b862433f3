"""POST /v1/responses and /v1/messages, and the routes beside them that hold no calls."""

from collections.abc import Generator, Iterator
from typing import NamedTuple

from flask import Response

from veto_core.arm import Mode, split_model
from veto_core.formats.jsonio import Json
from veto_gate.answer_size import as_sent
from veto_gate.api_error import EXPECTED, ApiError
from veto_gate.chat.request import check_model_and_stream
from veto_gate.chat.streaming import passed_through
from veto_gate.chat.upstream import Unreadable, Upstream
from veto_gate.items.api import ItemApi
from veto_gate.items.events import EventReader, EventWriter
from veto_gate.items.request import ItemRequest
from veto_gate.items.streaming import EnforcedItemStream, observed
from veto_gate.items.turn import ItemTurn
from veto_gate.messages.api import Messages
from veto_gate.messages.events import MessageReader, MessageWriter
from veto_gate.responses.api import Responses
from veto_gate.responses.events import ResponseReader, ResponseWriter
from veto_web import metrics
from veto_web.app_state import AppServices
from veto_web.proxy.answers import enforced_response, plain_response, stream_response
from veto_web.proxy.checkpoint_parts import parts_for
from veto_web.proxy.keep_alive import kept_alive
from veto_web.proxy.origin import Environ, endpoint_of, header, live_caller

_ANTHROPIC_HEADERS = ("anthropic-version", "anthropic-beta")


class ItemProtocol(NamedTuple):
    api: ItemApi
    reader: type[EventReader]
    writer: type[EventWriter]


RESPONSES = ItemProtocol(Responses(), ResponseReader, ResponseWriter)
MESSAGES = ItemProtocol(Messages(), MessageReader, MessageWriter)


def answer(services: AppServices, environ: Environ, protocol: ItemProtocol, body: Json) -> Response:
    check_model_and_stream(body)
    api, caller = protocol.api, live_caller(services, environ, *split_model(body["model"]))
    upstream = _upstream(services, environ, caller.origin.model or "", api.path)
    body = upstream.endpoint.addressed(body)
    if caller.origin.arm.mode is Mode.PASSTHROUGH:
        response = upstream.post(body)
        if not body.get("stream"):
            return plain_response(upstream.read(response))
        relayed = _ending_in_errors(passed_through(upstream, response), protocol.writer(api))
        return stream_response(relayed)
    parts = parts_for(services, caller.origin.run)
    turn = ItemTurn(parts, caller, ItemRequest.read(api, body), upstream, services.awaited)
    turn.log_results()
    with turn.failing():
        return _streamed(turn, protocol) if body.get("stream") else _plain(turn)


def pass_on(services: AppServices, environ: Environ, path: str, body: Json) -> Response:
    """A route's defaults are meant for answers, so only the model's name changes."""
    check_model_and_stream(body)
    upstream = _upstream(services, environ, split_model(body["model"])[0], path)
    served = upstream.endpoint.route.model
    return plain_response(upstream.read(upstream.post(body | {"model": served})))


def _upstream(services: AppServices, environ: Environ, model: str, path: str) -> Upstream:
    endpoint, headers = endpoint_of(services, model), {}
    if path.startswith(Messages.path):
        given = {name: header(environ, name) for name in _ANTHROPIC_HEADERS}
        headers = {name: own for name, own in given.items() if own and own.isascii()}
        headers |= endpoint.server.key_as("x-api-key")
        path += "?beta=true" if environ.get("QUERY_STRING") == "beta=true" else ""
    most = services.config.limits.calls_per_turn
    return Upstream(endpoint, most, metrics.count_upstream_error, path, headers)


def _plain(turn: ItemTurn) -> Response:
    upstream, response = turn.upstream, turn.upstream.post(turn.request.body)
    if turn.enforcing:
        return enforced_response(turn.enforced(turn.read(upstream.body(response))), turn.blocked)
    body = upstream.body(response)
    try:
        turn.review(turn.read(body))
    except Unreadable as error:
        return plain_response(upstream.endpoint.server.without_key(error.body))
    turn.checkpoint.confirm_client()
    return plain_response(as_sent(body))


def _streamed(turn: ItemTurn, protocol: ItemProtocol) -> Response:
    response = turn.upstream.post(turn.request.body)
    reader, writer = protocol.reader(turn.api), protocol.writer(turn.api)

    def events() -> Iterator[bytes]:
        with turn.failing():
            if turn.enforcing:
                yield from EnforcedItemStream(turn, reader, writer).events(response)
            else:
                yield from observed(turn, response, reader)

    def sent() -> Iterator[bytes]:
        # Once more around the sending, since a write may fail when all events are made.
        with turn.failing():
            yield from kept_alive(_ending_in_errors(events(), writer))

    return stream_response(sent())


def _ending_in_errors(stream: Iterator[bytes], writer: EventWriter) -> Generator[bytes, None, None]:
    """The status has gone out, so a failure becomes the last event."""
    try:
        yield from stream
    except EXPECTED as error:
        failure = ApiError.of(error)
        yield from writer.encoded([writer.error(failure.status, failure.error)])
