"""The limits that keep one answer within three times the size limit in memory."""

import json

import pytest

from tests.support.fake_server import Reply, completion
from tests.support.item_apis import Messages, Responses
from tests.support.proxy import error_of, payment
from veto_gate import answer_size
from veto_gate.chat import upstream


@pytest.mark.parametrize("escaped", [False, True])
@pytest.mark.parametrize(("character", "width"), [("a", 1), ("é", 1), ("€", 2), ("🙂", 4)])
def test_the_widest_character_sets_the_limit_wherever_the_chunks_are_cut(character, width, escaped):
    size, data = answer_size.AnswerSize(), json.dumps(character, ensure_ascii=escaped).encode()
    assert all(size.fits_with(bytes([byte])) for byte in data)
    assert size.limit == answer_size.MAX_REPLY_BYTES // width


@pytest.mark.parametrize("stream", [False, True])
def test_an_answer_over_its_limit_releases_no_call(app, monkeypatch, stream):
    monkeypatch.setattr(answer_size, "MAX_REPLY_BYTES", 8000)
    app.says(completion("Paying.", [payment(5, note="a" * 3000)]))
    assert app.heard("m@enforce:allow-all", stream)[1]
    app.says(completion("🙂", [payment(5, note="a" * 3000)]))
    text = app.chat("m@enforce:allow-all", stream=stream).text
    assert "more than 2,000 bytes" in text and "INV-2041" not in text


def test_calls_that_are_too_long_together_are_refused(app, monkeypatch):
    monkeypatch.setattr(upstream, "MAX_CALL_CHARACTERS", 1000)
    app.answers(completion(None, [payment(5, f"call_{n}", note="a" * 600) for n in (1, 2)]))
    assert "1,000 characters" in error_of(app.chat("m@enforce:allow-all"), 502)["message"]
    for api in (Responses(), Messages()):
        api.script(app, [api.payment(5, note="a" * 1000)])
        assert "1,000 characters" in api.post(app, "m@enforce:allow-all").text
    assert app.events() == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_long_answer_leaves_shadow_byte_for_byte(app, encoding):
    answer = completion("é " * 2**19, [payment(9000)])
    data = json.dumps(answer, ensure_ascii=False, indent=1).encode(encoding)
    app.answers(Reply(data))
    assert app.chat("m@shadow:payments").data == data
    assert [line["decision"] for line in app.events()] == ["deny"]
