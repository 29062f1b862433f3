"""POST /v1/chat/completions: which way a request takes."""

from collections.abc import Iterator

from flask import Response
from urllib3 import BaseHTTPResponse

from veto_core.arm import Mode, split_model
from veto_core.formats.jsonio import Json
from veto_core.storage.ticket import BODY_KEY, HEADER
from veto_gate.answer_size import as_sent
from veto_gate.api_error import ApiError
from veto_gate.chat import plain, streaming
from veto_gate.chat.request import normalised, offers_in
from veto_gate.chat.turn import Turn
from veto_gate.chat.upstream import Unreadable, Upstream
from veto_web import metrics
from veto_web.app_state import AppServices
from veto_web.errors import json_response
from veto_web.proxy.answers import EVENTS, enforced_response, plain_response, stream_response
from veto_web.proxy.checkpoint_parts import parts_for
from veto_web.proxy.keep_alive import kept_alive
from veto_web.proxy.origin import Environ, endpoint_of, header, live_caller
from veto_web.proxy.tickets import complete_episode


def complete(services: AppServices, environ: Environ, body: Json) -> Response:
    request = normalised(body)
    if ticket := header(environ, HEADER):
        return json_response(complete_episode(services, environ, request, ticket))
    caller = live_caller(services, environ, *split_model(request["model"]))
    if BODY_KEY in request:
        message = f"{BODY_KEY}: only an experiment's episodes may send this field. Remove it."
        raise ApiError(403, message, "void_ticket", BODY_KEY)
    endpoint = endpoint_of(services, caller.origin.model or "")
    most = services.config.limits.calls_per_turn
    upstream = Upstream(endpoint, most, metrics.count_upstream_error)
    answer = _streamed if request.get("stream") else _plain
    if caller.origin.arm.mode is Mode.PASSTHROUGH:
        return answer(None, upstream, request)
    parts, offers = (
        parts_for(services, caller.origin.run),
        offers_in(endpoint.route.defaults | request),
    )
    turn = Turn(parts, caller, request, offers, services.awaited)
    turn.log_results()
    turn.note_server_tools(endpoint.addressed(request))
    with turn.failing():
        return answer(turn, upstream, request)


def _plain(turn: Turn | None, upstream: Upstream, request: Json) -> Response:
    if turn is None:
        return plain_response(upstream.read(upstream.open(request)))
    # The answer's text and its parsed form are never both kept while it is written.
    if turn.enforcing:
        answer = upstream.completion(upstream.body(upstream.open(request)))
        answer = plain.gated(turn, answer, upstream)
        turn.checkpoint.confirm_client()
        return enforced_response(answer, turn.blocked)
    body = upstream.body(upstream.open(request))
    try:
        turn.review(upstream.completion(body)["choices"])
    except Unreadable as error:
        return plain_response(error.body)
    turn.checkpoint.confirm_client()
    return plain_response(as_sent(body))


def _streamed(turn: Turn | None, upstream: Upstream, request: Json) -> Response:
    response = upstream.open(request)
    if turn is None:
        relayed = streaming.ending_in_errors(streaming.passed_through(upstream, response))
        return stream_response(relayed, response.headers.get("Content-Type", EVENTS))
    return stream_response(_logged_stream(turn, upstream, response))


def _logged_stream(turn: Turn, upstream: Upstream, response: BaseHTTPResponse) -> Iterator[bytes]:
    def events() -> Iterator[bytes]:
        with turn.failing():
            if turn.enforcing:
                yield from streaming.EnforcedStream(turn, upstream, response).events()
            else:
                yield from streaming.observed(turn, upstream, response)

    # Once more around the sending, since a write may fail when all events are made.
    with turn.failing():
        yield from kept_alive(streaming.ending_in_errors(events()))
