"""Reading a request's JSON body within the limits."""

from flask import request

from veto_core.config import Limits
from veto_core.formats.jsonio import Json, dumps_as_written, loads_as_written, loads_strict
from veto_core.pacing import Pace, count_in
from veto_gate.api_error import ApiError

_PIECE_BYTES = 2**20
_MOST_VALUES = 2_000_000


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
    return _not_too_many_values(_read(limits.body_bytes))


def _not_too_many_values(data: bytes) -> bytes:
    """Parsed, `[],` takes twenty times its bytes. Counted before parsing, so text counts too."""
    if len(data) > _MOST_VALUES and count_in(data, b",[{") > _MOST_VALUES:
        message = f"The body holds over {_MOST_VALUES:,} commas and brackets. Send less."
        raise ApiError(413, message, "body_too_large")
    return data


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
