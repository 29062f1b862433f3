"""Reading a request's JSON body within the limits."""

import json

from flask import request

from veto_core.config import Limits
from veto_core.formats.jsonio import Json, dumps_as_written, loads_as_written, loads_strict
from veto_core.pacing import Pace, count_in, paced
from veto_gate.api_error import ApiError

_PIECE_BYTES = 2**20


def read_object(limits: Limits, as_written: str | None = None) -> Json:
    """Strictly, since a key that stands twice could mean one thing here and another upstream.

    An object under the key `as_written` is given as JSON text, with its numbers as they were sent.
    """
    data = read_bytes(limits)
    try:
        body = loads_strict(data, limits.nesting, pausing=True)
    except ValueError as error:
        mend = " Flatten it, or raise limits.nesting." if "nested" in str(error) else ""
        raise ApiError(400, f"The body is not usable JSON: {error}.{mend}", "bad_json") from None
    if not isinstance(body, dict):
        raise ApiError(400, "The body must be a JSON object.", "bad_json")
    if as_written and isinstance(body.get(as_written), dict):
        body[as_written] = dumps_as_written(loads_as_written(data)[as_written])
    return body


def read_bytes(limits: Limits) -> bytes:
    """Parsed, `[],` takes twenty times its bytes, so values are counted first."""
    data, most = _read(limits.body_bytes), limits.body_values
    if len(data) > most:
        # Brackets count inside strings too, since arguments and results are parsed later.
        room = most - count_in(data, b"[{")
        if count_in(data, b",") > room and _commas_outside_strings(data) > room:
            message = (
                f"The body holds over {most:,} commas and brackets, not counting the commas in "
                "its texts. Send less, or raise limits.body_values."
            )
            raise ApiError(413, message, "body_too_large")
    return data


def _commas_outside_strings(data: bytes) -> int:
    if not json.detect_encoding(data).startswith("utf-8"):
        return data.count(b",")
    commas, inside, escape = 0, 0, b""
    for start in paced(range(0, len(data), _PIECE_BYTES)):
        piece = escape + data[start : start + _PIECE_BYTES]
        piece = piece.replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" if piece.endswith(b"\\") else b""
        parts = piece.split(b'"')
        commas += b"".join(parts[inside::2]).count(b",")
        inside = (inside + len(parts) - 1) % 2
    return commas


def _read(limit: int) -> bytes:
    if request.environ.get("HTTP_CONTENT_ENCODING", "identity").lower() != "identity":
        raise ApiError(415, "A compressed body is not read. Send it without Content-Encoding.")
    pieces, size = [], 0
    if (request.content_length or 0) <= limit:
        stream, pace = request.stream, Pace()
        # A chunked body announces no length.
        while size <= limit and (piece := stream.read(min(_PIECE_BYTES, limit + 1 - size))):
            pieces.append(piece)
            size += len(piece)
            pace()
        if size <= limit:
            return b"".join(pieces)
    message = f"The body is over {limit:,} bytes. Send less, or raise limits.body_bytes."
    raise ApiError(413, message, "body_too_large")
