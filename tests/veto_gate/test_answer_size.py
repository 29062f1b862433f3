"""The limits that keep one answer within three times the size limit in memory."""

import json
import tracemalloc
from itertools import product

import pytest

from benchmarks.speed.long_answers import CHAT, KINDS, MCP, MESSAGES, RESPONSES, Content, answer
from tests.support import mcp_doors
from tests.support.fake_server import Reply, completion
from tests.support.item_apis import Messages, Responses
from tests.support.proxy import REFUSAL, error_of, payment
from veto_core.episode import EpisodeKey
from veto_core.formats import jsonio
from veto_core.storage.store import RunStore
from veto_core.storage.ticket import HEADER, Ticket, TicketSettings, issue
from veto_gate import answer_size, call_size
from veto_gate.answer_size import AnswerSize, Scale, TooLarge, Weight
from veto_gate.chat.proposals import read_answer

LIMIT = 2**19
APIS = {RESPONSES: Responses(), MESSAGES: Messages()}
WAYS = list(product([CHAT, *APIS], (False, True)))


@pytest.fixture
def low_limit(monkeypatch):
    monkeypatch.setattr(answer_size, "MAX_REPLY_BYTES", LIMIT)
    monkeypatch.setattr(call_size, "MAX_CALL_CHARACTERS", LIMIT // 16)
    monkeypatch.setattr(answer_size, "_BATCH_BYTES", 1024)


def sized(kind, path, stream, size):
    few, more = (len(answer(path, KINDS[kind](number), stream)) for number in (1, 101))
    return answer(path, KINDS[kind](int((size - few) * 100 / (more - few))), stream)


def reply(data, stream):
    pieces = (data[at : at + 2048] for at in range(0, len(data), 2048))
    return Reply(pieces if stream else data)


def ask(app, path, stream, data, arm="enforce"):
    data = data.replace(b"pay", b"send_payment")  # The tool that these requests offer.
    app.model.respond = lambda request: reply(data, stream)
    if path == CHAT:
        return app.chat(f"m@{arm}:allow-all", stream=stream).text
    return APIS[path].post(app, f"m@{arm}:allow-all", stream=stream).text


@pytest.mark.parametrize("escaped", [False, True])
@pytest.mark.parametrize(("character", "width"), [("a", 1), ("é", 3), ("€", 3), ("🙂", 6)])
def test_the_widest_character_counts_wherever_the_pieces_are_cut(character, width, escaped):
    scale = Scale()
    for byte in json.dumps(character, ensure_ascii=escaped).encode():
        scale.weigh(bytes([byte]))
    assert scale.width == width


def test_marks_within_a_text_are_no_values_wherever_it_is_cut():
    data = json.dumps(['a\\", [{},' * 3 + "\\", [], []]).encode()
    whole = Scale().weigh(data).values
    assert whole == Scale().weigh(b'["a", [], []]').values
    for cut in range(len(data)):
        weight = sum(map(Scale().weigh, (data[:cut], data[cut:])), Weight())
        assert whole <= weight.values <= whole + answer_size._STRING


@pytest.mark.parametrize(
    "kind", ["text", "text with 🙂", "logprobs", "small values", "small parts"]
)
def test_the_estimate_covers_what_parsing_takes(kind):
    data, size = sized(kind, CHAT, False, 2**21), AnswerSize()
    size.add(data)
    tracemalloc.start()
    try:
        assert read_answer(data)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.1 * size.needed


@pytest.mark.parametrize("indent", [None, 2])
def test_32k_tokens_with_20_alternatives_each_pass_at_the_real_limit(monkeypatch, indent):
    """In proportion: a 64th of the tokens, under a 64th of the limit."""
    monkeypatch.setattr(answer_size, "MAX_REPLY_BYTES", answer_size.MAX_REPLY_BYTES // 64)
    said = json.loads(answer(CHAT, KINDS["logprobs"](2**15 // 64), False))
    data, size = json.dumps(said, indent=indent, ensure_ascii=False).encode(), AnswerSize()
    size.add(data)
    assert size.needed > 1.5 * answer_size.MAX_REPLY_BYTES


@pytest.mark.parametrize("arm", ["enforce", "shadow"])
@pytest.mark.parametrize(("path", "stream"), WAYS)
def test_a_plain_text_passes_up_to_the_limit(app, low_limit, path, stream, arm):
    assert "INV-1" in ask(app, path, stream, sized("text", path, stream, 0.99 * LIMIT), arm)
    text = ask(app, path, stream, sized("text", path, stream, 1.1 * LIMIT), arm)
    assert "is too large" in text


@pytest.mark.parametrize(("path", "stream"), WAYS)
@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"text", "logprobs", "small parts"}))
def test_an_answer_that_would_take_too_much_releases_no_call(app, low_limit, kind, path, stream):
    text = ask(app, path, stream, sized(kind, path, stream, 0.9 * LIMIT))
    assert "Lower max_tokens" in text and "INV-1" not in text
    assert not any(line["released"] for line in app.events())


def test_a_stream_is_judged_by_what_is_kept_of_it(app, low_limit):
    """Parsed all at once, the chunks of either stream would take far more than the limit."""
    assert "INV-1" in ask(app, CHAT, True, sized("small parts", CHAT, True, 0.9 * LIMIT))
    text = ask(app, CHAT, True, sized("logprobs", CHAT, True, 0.9 * LIMIT))
    assert "more memory" in text and "INV-1" not in text


def test_a_whole_answer_to_a_request_for_a_stream_is_weighed_too(app, low_limit):
    app.answers(Reply(sized("small values", CHAT, False, LIMIT // 2)))
    assert "more memory" in app.chat("m@enforce:allow-all", stream=True).text


def test_a_long_text_in_several_parts_is_not_joined(app, low_limit):
    data = answer(MESSAGES, Content(["a" * (LIMIT // 2)], parts=1), False)
    assert "several texts" in ask(app, MESSAGES, False, data)


def test_a_text_counts_among_the_calls_only_where_it_is_searched(app, low_limit):
    app.says(completion(json.dumps({"rows": [{"a": 1}] * 2000})))
    assert "calls are too long" in error_of(app.chat("m@enforce:allow-all"), 502)["message"]
    assert app.chat("m@enforce:allow-all", tools=[]).status_code == 200


@pytest.mark.parametrize(("path", "stream"), WAYS)
@pytest.mark.parametrize(
    "content",
    [
        Content(memos=["1,2,3\n" * 2000]),
        Content(memos=['<td class="a,b">[1]</td>' * 500]),
        Content(['Config: {"sep": ","}\n', "1,2,3\n" * 2000]),
        Content([json.dumps([{"name": "Ada", "scores": [1, 2, 3, 4, 5, 6, 7, 8]}] * 150)]),
    ],
    ids=["table in a call", "HTML in a call", "table after JSON", "rows"],
)
def test_marks_that_are_never_parsed_count_as_text(app, low_limit, content, path, stream):
    assert "INV-1" in ask(app, path, stream, answer(path, content, stream))


@pytest.mark.parametrize(("letters", "tries"), [(1000, 3), (LIMIT * 3 // 4, 1)])
def test_a_very_large_answer_gets_no_second_try(app, low_limit, letters, tries):
    app.answers(completion("a" * letters, [payment(9000)]))
    assert app.choice("m@enforce:patient")["message"]["content"].endswith(REFUSAL)
    assert len(app.model.received) == tries


@pytest.fixture
def ticket(app):
    with RunStore(app.runs_dir, app.run, create=True) as store:
        secret = issue(store, TicketSettings())
    return Ticket(secret, EpisodeKey("cases", "m", "baseline", "one", 0), 1)


def test_an_episode_fails_rather_than_go_without_its_second_try(app, low_limit, ticket):
    app.answers(completion("a" * (LIMIT // 4), [payment(9000)]))
    assert app.chat("m@baseline", {HEADER: ticket.to_header()}).status_code == 200
    refused = app.chat("m@enforce:patient", {HEADER: ticket.to_header()})
    assert "another try" in error_of(refused, 502)["message"]
    assert len(app.model.received) == 1


def test_an_experiment_leaves_room_to_store_the_answer(app, low_limit, ticket):
    for share, status in ((0.9, 502), (0.5, 200)):
        app.answers(Reply(sized("text", CHAT, False, share * LIMIT)))
        assert app.chat("m@baseline", {HEADER: ticket.to_header()}).status_code == status


@pytest.mark.parametrize("stream", [False, True])
def test_an_mcp_result_that_would_take_too_much_is_an_error(tmp_path, low_limit, stream):
    with mcp_doors.door_in_process("http", tmp_path, "payments") as door:
        listing, pay = door.server.respond, mcp_doors.pay(5) | {"id": 1}

        def result_of(kind, share):
            data = sized(kind, MCP, stream, share * LIMIT)
            door.server.respond = lambda got: (
                reply(data, stream) if got.json["method"] == "tools/call" else listing(got)
            )
            return door.ask(pay)

        assert "All work" in mcp_doors.text_of(result_of("text", 0.2))
        for kind, share in (("text", 0.9), ("small values", 0.2)):
            assert "Ask the tool for less" in result_of(kind, share)["error"]["message"]
        assert len(door.events("result")) == 1


def test_each_event_of_an_mcp_stream_has_the_whole_limit(tmp_path, low_limit):
    note = {"jsonrpc": "2.0", "method": "notifications/message", "params": {"data": "a" * 2**14}}
    events = [b"data: %s\n\n" % json.dumps(note).encode()] * 100
    with mcp_doors.door_in_process("http", tmp_path, "payments") as door:
        door.server.respond = lambda got: Reply(iter([*events, answer(MCP, Content(), True)]))
        assert "result" in door.ask(mcp_doors.request("ping") | {"id": 1})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_narrowing_changes_no_value_wherever_the_pieces_are_cut(monkeypatch, encoding):
    monkeypatch.setattr(jsonio, "LONG_BYTES", 0)
    value = {"é": ["\\é \n  €", '\\\\🙂"', "\\u00e9"], "n": 1}
    for size in range(1, 9):
        monkeypatch.setattr(jsonio, "PIECE", size)
        text = jsonio.narrowed(json.dumps(value, ensure_ascii=False, indent=2).encode(encoding))
        assert text.isascii() and json.loads(text) == value
        for broken in ('"\\é"', '"é\n  a"'):
            with pytest.raises(ValueError, match="nvalid"):
                json.loads(jsonio.narrowed(broken.encode(encoding)))


def test_calls_are_counted_together(low_limit):
    call_size.check_call_size(["a" * (LIMIT // 20)])
    with pytest.raises(TooLarge, match=f"{LIMIT // 16:,} characters"):
        call_size.check_call_size(["a" * (LIMIT // 20)] * 2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("letter", ["a", "é"])
def test_a_long_answer_leaves_shadow_byte_for_byte(app, letter, encoding):
    said = completion(f"{letter} " * 2**19, [payment(9000)])
    data = json.dumps(said, ensure_ascii=False, indent=1).encode(encoding)
    app.answers(Reply(data))
    assert app.chat("m@shadow:payments").data == data
    assert [line["decision"] for line in app.events()] == ["deny"]
