"""The events of a streamed message."""

from typing import Any

from veto_core.formats.jsonio import Json, dumps, listed_in, objects_in
from veto_core.storage.ticket import BODY_KEY
from veto_gate.answer_size import Kept
from veto_gate.call_size import check_call_size
from veto_gate.items.api import ItemApi, Kind, known_fields, string
from veto_gate.items.events import EventReader, EventWriter, StreamedItem
from veto_gate.items.turn import parsed

_ENDING_FIELDS = ("stop_reason", "stop_sequence", "stop_details", "container")
_LATE_FIELDS = ("context_management", "input_transformations", BODY_KEY)
_NO_USAGE = {"input_tokens": 0, "output_tokens": 0}


class MessageReader(EventReader):
    def __init__(self, api: ItemApi) -> None:
        super().__init__(api)
        self._open: dict[Any, StreamedItem] = {}
        self._late: dict[int, Json] = {}
        """The fields that deltas have set, by the `id` of their streamed item."""

    def take(self, event: Json) -> None:
        index = event.get("index") if type(event.get("index")) is int else None
        match event:
            case {"type": "message_start", "message": dict(message)} if not self.envelope:
                self.envelope = message | {"content": []}
                for block in listed_in(message.get("content")):
                    self._end(self._start(block), cut=False)
            case {"type": "content_block_start", "content_block": block}:
                self._open[index] = self._start(block)
            case {"type": "content_block_delta", "delta": dict(delta)} if index in self._open:
                self._add(self._open[index], delta)
            case {"type": "content_block_stop"} if index in self._open:
                self._end(self._open.pop(index), cut=bool(event.get("incomplete")))
            case {"type": "message_delta", "delta": dict(delta)}:
                late = {key: event[key] for key in _LATE_FIELDS if key in event}
                usage = _counts(self.envelope.get("usage")) | _counts(event.get("usage"))
                self.envelope |= delta | late | {"usage": usage}
                self.whole = bool(self.envelope.get("stop_reason"))
            case {"type": "message_stop"}:
                self.done = True

    def answer(self) -> Json:
        blocks = [each.item or self._block(each, cut=True) for each in self.items]
        return self.envelope | {"content": blocks}

    def kept(self) -> Kept:
        texts, flows = [], True
        for each in self.items:
            flows = flows and each.kind in (Kind.TEXT, Kind.THINKING)
            # What has to wait is written out in one piece.
            texts += [each.pieces] * (1 if flows else 3)
            flows = flows and each.item is not None
        ran = [each.item for each in self.items if each.kind is Kind.SERVER_TOOL]
        values = [[each.opening, each.thinking] for each in self.items]
        return Kept(texts, [self.envelope, [*self._late.values()], ran, values])

    def _start(self, block: Any) -> StreamedItem:
        streamed = self._begin(block if isinstance(block, dict) else {"item": block})
        if streamed.kind in (Kind.TEXT, Kind.THINKING):
            streamed.pieces.append(self.api.text_of(block))
        self._late[id(streamed)] = {}
        return streamed

    def _add(self, streamed: StreamedItem, delta: Json) -> None:
        kind, late = string(delta.get("type")), self._late[id(streamed)]
        if streamed.kind is Kind.TEXT:
            if kind == "text_delta":
                streamed.pieces.append(string(delta.get("text")))
            elif kind == "citations_delta":
                own = late.setdefault("citations", objects_in(streamed.opening.get("citations")))
                own.append(delta.get("citation"))
        elif streamed.kind is Kind.THINKING:
            if kind == "thinking_delta":
                streamed.pieces.append(piece := string(delta.get("thinking")))
                streamed.thinking.append({"type": kind, "thinking": piece})
            elif kind == "signature_delta":
                late |= known_fields({"signature": string(delta.get("signature"))}, ["signature"])
        elif kind == "input_json_delta":
            streamed.pieces.append(string(delta.get("partial_json")))
        elif kind == "compaction_delta":
            late |= {key: value for key, value in delta.items() if key != "type"}

    def _end(self, streamed: StreamedItem, cut: bool) -> None:
        streamed.item = self._block(streamed, cut)

    def _block(self, streamed: StreamedItem, cut: bool) -> Json:
        block, pieces = streamed.opening | self._late[id(streamed)], "".join(streamed.pieces)
        if streamed.kind in (Kind.TEXT, Kind.THINKING):
            return block | {block["type"]: pieces}
        if streamed.kind is Kind.SERVER_TOOL and pieces:
            check_call_size([pieces])
            return block | {"input": parsed(pieces.encode(errors="replace")) or {}}
        # As text, which the SDK would close by itself where it is cut.
        block |= {"input": pieces} if pieces.strip() else {}
        return block | ({"status": "incomplete"} if cut and streamed.kind is Kind.CALL else {})


class MessageWriter(EventWriter):
    def start(self, envelope: Json) -> list[Json]:
        usage = _NO_USAGE | _counts(envelope.get("usage"))
        begun: Json = {"content": [], "stop_reason": None, "stop_sequence": None, "usage": usage}
        message = {"type": "message", "role": "assistant"} | envelope | begun
        return [{"type": "message_start", "message": message}]

    def open(self, place: int, item: Json) -> list[Json]:
        is_text = self.api.kind(item) is Kind.TEXT
        return [
            _start(place, {"type": "text", "text": ""} if is_text else {"signature": ""} | item)
        ]

    def text(self, place: int, item: Json, piece: str) -> Json:
        return _delta(place, type="text_delta", text=piece)

    def thinking(self, place: int, item: Json, event: Json) -> Json:
        return _delta(place, **event)

    def close(self, place: int, item: Json) -> list[Json]:
        cited = objects_in(item.get("citations"))
        events = [_delta(place, type="citations_delta", citation=each) for each in cited]
        if item["type"] == "thinking" and item.get("signature"):
            events.append(_delta(place, type="signature_delta", signature=item["signature"]))
        return [*events, {"type": "content_block_stop", "index": place}]

    def whole(self, place: int, item: Json) -> list[Json]:
        if (kind := item["type"]) in ("text", "thinking"):
            opening = self.open(place, {"type": kind, kind: ""})
            events = [*opening, _delta(place, **{"type": f"{kind}_delta", kind: item[kind]})]
        elif kind.endswith("tool_use"):
            text = dumps(item.get("input")).decode()
            events = [_start(place, item | {"input": {}})]
            events.append(_delta(place, type="input_json_delta", partial_json=text))
        else:
            events = [_start(place, item)]
        return [*events, *self.close(place, item)]

    def end(self, answer: Json) -> list[Json]:
        delta = {key: answer[key] for key in _ENDING_FIELDS if key in answer}
        late = {key: answer[key] for key in _LATE_FIELDS if key in answer}
        usage = {"output_tokens": 0} | _counts(answer.get("usage"))
        blocked = {BODY_KEY: answer[BODY_KEY]} if BODY_KEY in answer else {}
        ending = {"type": "message_delta", "delta": {"stop_sequence": None} | delta, "usage": usage}
        return [ending | late, {"type": "message_stop", **blocked}]

    def error(self, status: int, error: Json) -> Json:
        return self.api.error_body(status, error)


def _counts(usage: Any) -> Json:
    return {k: v for k, v in usage.items() if v is not None} if isinstance(usage, dict) else {}


def _start(place: int, block: Json) -> Json:
    return {"type": "content_block_start", "index": place, "content_block": block}


def _delta(place: int, /, **delta: Any) -> Json:
    return {"type": "content_block_delta", "index": place, "delta": delta}
