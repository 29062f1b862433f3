"""A model's answer as an HTTP response."""

from collections.abc import Iterator, Sequence

from flask import Response

from veto_core.formats.jsonio import Json
from veto_web.errors import json_response

BLOCKED_HEADER = "X-Veto-Blocked"
EVENTS = "text/event-stream"
UNBUFFERED = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}


def plain_response(data: bytes | None) -> Response:
    return Response(data, content_type="application/json")


def enforced_response(answer: Json, blocked: Sequence[Json]) -> Response:
    response = json_response(answer)
    if blocked:
        response.headers[BLOCKED_HEADER] = str(len(blocked))
    return response


def stream_response(events: Iterator[bytes], content_type: str = EVENTS) -> Response:
    return Response(events, 200, UNBUFFERED, content_type=content_type)
