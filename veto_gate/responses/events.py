"""The events of a streamed response."""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

from veto_core.formats.jsonio import Json, listed_in, objects_in
from veto_core.storage.ticket import BODY_KEY
from veto_gate.answer_size import Kept
from veto_gate.call_size import check_call_size
from veto_gate.chat.proposals import is_resend
from veto_gate.items.api import ItemApi, Kind, known_fields, string
from veto_gate.items.events import EventReader, EventWriter, StreamedItem
from veto_gate.items.proposals import new_id, read_call
from veto_gate.responses.api import text_part, thinking_part

_OPENING = ("response.created", "response.queued", "response.in_progress")
_ENDING = ("response.completed", "response.incomplete")
_STREAMED_INPUT = {
    "function_call": ("response.function_call_arguments", "arguments"),
    "custom_tool_call": ("response.custom_tool_call_input", "input"),
}
_THINKING_EVENTS = {
    f"response.{name}.{stage}"
    for name in (
        "reasoning_summary_part",
        "reasoning_summary_text",
        "reasoning_text",
        "content_part",
    )
    for stage in ("added", "delta", "done")
}
_WORDS = (Kind.TEXT, Kind.THINKING)
_ANY_DEPTH = 200


class ResponseReader(EventReader):
    def __init__(self, api: ItemApi) -> None:
        super().__init__(api)
        self._by_key: dict[Any, StreamedItem] = {}
        self._final: list[Any] = []

    def take(self, event: Json) -> None:
        kind, item, response = string(event.get("type")), event.get("item"), event.get("response")
        if kind in (*_OPENING, *_ENDING) and isinstance(response, dict):
            # The client raises if the id changes.
            first_id = self.envelope.get("id") or response.get("id") or new_id("resp")
            self.envelope = response | {"id": first_id}
            self.whole = self.done = kind in _ENDING
            self._final = listed_in(response.get("output")) or self._final
            if kind == "response.incomplete":
                self.envelope["status"] = "incomplete"
            for copy in objects_in(self._final) if self.whole else ():
                if (streamed := self._words_begun_as(copy)) and streamed.item is None:
                    self._end(streamed, copy)
        elif kind == "response.output_item.added" and isinstance(item, dict):
            self._added(event, item)
        elif kind == "response.output_item.done" and isinstance(item, dict):
            streamed = self._meant(event, item)
            if streamed is None and self._words_begun_as(item):
                return  # It has ended already.
            if streamed is None or streamed.kind is not self.api.kind(item):
                streamed = self._added(event, item)
            self._end(streamed, item)
        elif streamed := self._meant(event, {}):
            self._add(streamed, kind, event)

    def answer(self) -> Json:
        items = [each.item or self._unfinished(each) for each in self.items]
        return self.envelope | {"output": self._with_final_items(items)}

    def kept(self) -> Kept:
        # The events that close an item repeat its text, even if the server has sent none of them.
        texts = [each.pieces for each in self.items for _ in range(1 if each.item else 3)]
        values = [[each.opening, each.thinking, each.item] for each in self.items]
        return Kept(texts, [self.envelope, self._final, values])

    def _added(self, event: Json, item: Json) -> StreamedItem:
        if self.api.kind(item) is Kind.TEXT:
            item = item | {"id": known_fields(item, ["id"]).get("id") or new_id("msg")}
        streamed = self._begin(item)
        self._by_key |= dict.fromkeys([*_keys(event, item), None], streamed)
        return streamed

    def _meant(self, event: Json, item: Json) -> StreamedItem | None:
        """llama.cpp gives no index, and no id to a call. None is the key of the latest item."""
        keys = [*_keys(event, item), *([] if item.get("id") else [None])]
        found = next((self._by_key[key] for key in keys if key in self._by_key), None)
        return found if found and found.item is None else None

    def _words_begun_as(self, item: Json) -> StreamedItem | None:
        """The text or the thinking that has this item's id."""
        found, kind = self._by_key.get(string(item.get("id"))), self.api.kind(item)
        return found if found and found.kind is kind and kind in _WORDS else None

    def _add(self, streamed: StreamedItem, kind: str, event: Json) -> None:
        if streamed.kind is Kind.THINKING and kind in _THINKING_EVENTS:
            streamed.thinking.append(_thinking_event(kind, event))
        elif kind == _piece_event(streamed):
            streamed.pieces.append(string(event.get("delta")))

    def _end(self, streamed: StreamedItem, item: Json) -> None:
        api, pieces = self.api, "".join(streamed.pieces)
        if streamed.kind is Kind.TEXT:
            for part in objects_in(item.get("content")):
                part.pop("logprobs", None)  # They are never sent on, and will come once more.
            # What has flowed cannot be taken back, so it counts, as one part.
            text = own if (own := api.text_of(item)).startswith(pieces) else pieces
            streamed.pieces.append(text.removeprefix(pieces))
            first = [part.get("text") for part in api.passable(item)["content"][:1]]
            if text and (text != own or first != [text]):
                item = api.with_text(item, text)
        elif streamed.kind is Kind.CALL and item["type"] in _STREAMED_INPUT:
            key = _STREAMED_INPUT[item["type"]][1]
            item = item | {key: item.get(key) or pieces}
        first_id = streamed.opening.get("id")
        streamed.item = item | {"id": first_id} if first_id else item

    def _unfinished(self, streamed: StreamedItem) -> Json:
        item, pieces = streamed.opening | {"status": "incomplete"}, "".join(streamed.pieces)
        if streamed.kind is Kind.TEXT:
            return self.api.with_text(item, pieces)
        if streamed.kind is Kind.CALL and item["type"] in _STREAMED_INPUT:
            return item | {_STREAMED_INPUT[item["type"]][1]: pieces}
        return item

    def _with_final_items(self, items: list[Json]) -> list[Any]:
        """The last event repeats the items, and only what no other event had is taken from it.

        vLLM gives a call other ids and other bytes there, and that must not make it two calls.
        """
        api, final = self.api, [each if isinstance(each, dict) else {} for each in self._final]
        seen = {string(item.get("type")) for item in items if api.kind(item) is not Kind.CALL}
        new = [item for item in final if string(item.get("type")) not in seen]
        unmatched = [place for place, item in enumerate(items) if api.kind(item) is Kind.CALL]
        for alike in (self._same_call, _same_tool):
            for place in list(unmatched):
                calls = (at for at, item in enumerate(new) if api.kind(item) is Kind.CALL)
                if (
                    at := next((at for at in calls if alike(items[place], new[at])), None)
                ) is not None:
                    copy = new.pop(at)
                    unmatched.remove(place)
                    items[place] = items[place] if self.items[place].item else copy
        return [*items, *new]

    def _same_call(self, one: Json, other: Json) -> bool:
        if any(one.get(key) and one[key] == other.get(key) for key in self.api.id_keys):
            return True
        check_call_size([one, other])
        return is_resend(*(read_call(self.api, item, _ANY_DEPTH) for item in (one, other)))


class ResponseWriter(EventWriter):
    def __init__(self, api: ItemApi) -> None:
        super().__init__(api)
        self._numbers = count()
        self._id: Any = None

    def start(self, envelope: Json) -> list[Json]:
        self._id = envelope.get("id") or new_id("resp")
        response: Json = envelope | {"id": self._id, "status": "in_progress", "output": []}
        return [{"type": f"response.{e}", "response": response} for e in ("created", "in_progress")]

    def open(self, place: int, item: Json) -> list[Json]:
        if self.api.kind(item) is not Kind.TEXT:
            return [_item_event("added", place, item)]
        part = _event("content_part.added", place, item, content_index=0, part=text_part(""))
        return [_item_event("added", place, item | {"content": [], "status": "in_progress"}), part]

    def text(self, place: int, item: Json, piece: str) -> Json:
        return _event("output_text.delta", place, item, content_index=0, delta=piece, logprobs=[])

    def thinking(self, place: int, item: Json, event: Json) -> Json:
        return event | {"output_index": place, "item_id": known_fields(item, ["id"]).get("id")}

    def close(self, place: int, item: Json) -> list[Json]:
        parts = item["content"] if self.api.kind(item) is Kind.TEXT else []
        events = [e for at, part in enumerate(parts) for e in _part_events(place, item, at, part)]
        return [*events[2:], _item_event("done", place, item)]

    def whole(self, place: int, item: Json) -> list[Json]:
        opening, events = item, []
        if self.api.kind(item) is Kind.TEXT:
            opening = item | {"content": [], "status": "in_progress"}
            for at, part in enumerate(item["content"]):
                events += _part_events(place, item, at, part)
        elif item["type"] in _STREAMED_INPUT:
            name, key = _STREAMED_INPUT[item["type"]]
            opening, name = (
                item | {key: "", "status": "in_progress"},
                name.removeprefix("response."),
            )
            events.append(_event(f"{name}.delta", place, item, delta=item[key]))
            events.append(
                _event(f"{name}.done", place, item, name=item["name"], **{key: item[key]})
            )
        return [_item_event("added", place, opening), *events, _item_event("done", place, item)]

    def end(self, answer: Json) -> list[Json]:
        ending = "incomplete" if answer.get("status") == "incomplete" else "completed"
        blocked = {BODY_KEY: answer[BODY_KEY]} if BODY_KEY in answer else {}
        return [{"type": f"response.{ending}", "response": answer | {"id": self._id}, **blocked}]

    def error(self, status: int, error: Json) -> Json:
        """The `openai` client raises only for a nested error."""
        return {key: error.get(key) for key in ("code", "message", "param")} | {
            "type": "error",
            "error": error,
        }

    def encoded(self, events: Iterable[Json]) -> Iterator[bytes]:
        return super().encoded(e | {"sequence_number": next(self._numbers)} for e in events)


def _keys(event: Json, item: Json) -> list[Any]:
    keys = (item.get("id"), item.get("call_id"), event.get("item_id"), event.get("output_index"))
    return [key for key in keys if type(key) is int or string(key)]


def _piece_event(streamed: StreamedItem) -> str | None:
    if streamed.kind is Kind.TEXT:
        return "response.output_text.delta"
    streams = _STREAMED_INPUT.get(string(streamed.opening.get("type")))
    return f"{streams[0]}.delta" if streams else None


def _same_tool(one: Json, other: Json) -> bool:
    return all(one.get(key) == other.get(key) for key in ("type", "name"))


def _thinking_event(kind: str, event: Json) -> Json:
    kept: Json = {key: string(event[key]) for key in ("delta", "text") if key in event}
    kept |= {k: event[k] for k in ("summary_index", "content_index") if type(event.get(k)) is int}
    if isinstance(part := event.get("part"), dict):
        kept["part"] = thinking_part(
            part, "summary_text" if "summary" in kind else "reasoning_text"
        )
    return {"type": kind, **kept}


def _item_event(stage: str, place: int, item: Json) -> Json:
    return {"type": f"response.output_item.{stage}", "output_index": place, "item": item}


def _event(kind: str, place: int, item: Json, /, **fields: Any) -> Json:
    return {"type": f"response.{kind}", "output_index": place, "item_id": item.get("id"), **fields}


def _part_events(place: int, item: Json, at: int, part: Json) -> list[Json]:
    """The first two begin the part and give its text."""

    def event(kind: str, **fields: Any) -> Json:
        return _event(kind, place, item, content_index=at, **fields)

    kind, key = part["type"], "refusal" if part["type"] == "refusal" else "text"
    tokens: Json = {} if key == "refusal" else {"logprobs": []}
    notes = enumerate(part.get("annotations", ()))
    return [
        event("content_part.added", part=text_part("") if tokens else part | {key: ""}),
        event(f"{kind}.delta", delta=part[key], **tokens),
        *(event(f"{kind}.annotation.added", annotation_index=i, annotation=a) for i, a in notes),
        event(f"{kind}.done", **{key: part[key]}, **tokens),
        event("content_part.done", part=part),
    ]
