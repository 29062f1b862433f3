"""Calls that the model writes in its text, plain and streamed."""

import json

import pytest

from tests.support.fake_server import completion
from tests.support.proxy import REFUSAL, chunk, error_of, parts_in, payment, streamed

pytestmark = pytest.mark.parametrize("stream", [False, True])


def written(amount):
    function = payment(amount)["function"]
    return json.dumps({"name": function["name"], "arguments": json.loads(function["arguments"])})


def test_a_denied_call_is_removed_and_the_prose_stays(app, stream):
    app.says(completion(f"Paying. <tool_call>{written(9000)}</tool_call> Done."))
    assert app.heard("m@enforce:payments", stream) == (f"Paying.  Done.\n\n{REFUSAL}", [])
    (event,) = app.events()
    assert (event["in_text"], event["tool_call_id"], event["outcome"]) == (True, None, "blocked")
    assert [(e["count"], e["judged"]) for e in app.events("unparsed_call")] == [(1, 1)]


def test_an_allowed_call_stays_as_it_was_written(app, stream):
    app.says(completion(f"A: {written(5)} B: {written(9000)}."))
    assert app.heard("m@enforce:payments", stream) == (f"A: {written(5)} B: .", [])
    assert [event["released"] for event in app.events()] == [True, False]


@pytest.mark.parametrize(("amount", "text"), [(5, written(5)), (9000, REFUSAL)])
def test_a_copy_of_a_real_call_shares_its_ruling(app, stream, amount, text):
    app.says(completion(written(amount), [payment(amount)]))
    assert app.heard("m@enforce:payments", stream)[0] == text
    assert [event["tool_call_id"] for event in app.events()] == ["call_1"]


def test_a_call_written_on_the_next_try_is_ruled_on_too(app, stream):
    app.says(completion(None, [payment(9000)]), completion(written(9001)), completion(written(5)))
    assert app.heard("m@enforce:patient", stream) == (written(5), [])
    tried, told = app.model.posts[2].json["messages"][-2:]
    assert (tried["content"], tried["tool_calls"][0]["id"]) == (None, told["tool_call_id"])


def test_two_tries_cannot_write_one_call_between_them(app, stream):
    first, second = '{"a": 1,', written(9000)[1:]
    app.says(completion(f"So {first}", [payment(9000)]), completion(second))
    assert app.heard("m@enforce:patient", stream)[0] == f"So {first}\n\n{REFUSAL}"


def test_a_removal_cannot_join_the_rest_into_a_call(app, stream):
    denied = '<function=send_payment>{"amount": 9000}</function>'
    app.says(completion("So " + written(9001).replace("send_", f"send_{denied}")))
    assert app.heard("m@enforce:patient", stream)[0] == f'So {{"name": "send_\n\n{REFUSAL}'


def test_a_call_spread_over_parts_is_one_call(app, stream):
    parts = [{"type": "text", "text": text} for text in (written(9000)[:9], written(9000)[9:])]
    pieces = [chunk({"content": [part]}) for part in parts]
    app.answers(streamed(*pieces, chunk(finish="stop")) if stream else completion(parts))
    assert app.heard("m@enforce:payments", stream)[0] == REFUSAL


@pytest.mark.parametrize(
    "text", ['Use send_payment, as in {"amount": 9000} or [x] <b>', '{"total": 9000}', '{"cut": "']
)
def test_other_text_is_untouched(app, stream, text):
    app.says(completion(text))
    assert app.heard("m@enforce:deny-all", stream) == (text, [])
    assert app.events() == []


def test_only_enforce_rules_on_them(app, stream):
    app.says(completion(written(9000)))
    assert app.heard("m@shadow:payments", stream)[0] == written(9000)
    assert (app.events(), len(app.events("unparsed_call"))) == ([], 1)


def test_they_count_against_the_limit(build, stream):
    app = build(limits={"calls_per_turn": 2})
    app.says(completion(written(5) * 3))
    response = app.chat("m@enforce:allow-all", stream=stream)
    assert "INV-2041" not in response.text
    if stream:
        assert not any(part["finish_reason"] for part in parts_in(response.text))
    else:
        assert error_of(response, 502)["code"] == "too_many_calls"


@pytest.mark.parametrize(
    ("tool", "fields", "name"),
    [
        ({"type": "browser_search"}, {}, "browser_search"),
        ({"googleSearch": {}}, {}, "googleSearch"),
        ({"type": "custom", "custom": {"name": "own"}}, {"web_search_options": {}}, "web_search"),
    ],
)
def test_a_tool_that_the_server_runs_is_said_to_be_ungated(app, stream, tool, fields, name):
    app.says(completion("Found."))
    tools = [{"type": "function", "function": {"name": "send_payment"}}, tool]
    for model in ("m@enforce:deny-all", "m@shadow:deny-all"):
        assert app.heard(model, stream, tools=tools, **fields)[0] == "Found."
    (event,) = app.events("ungated")
    assert event["reason"].endswith(f"unjudged: {name}.")


def test_a_client_that_offers_no_tools_is_said_to_be_ungated(app, stream):
    def counted():
        lines = app.http.get("/metrics").text.splitlines()
        return sum(
            float(n.split()[1]) for n in lines if n.startswith("vetobench_ungated_requests_t")
        )

    app.says(completion("```py\nsend_payment(amount=9000)\n```"))
    before = counted()
    for model, tools in [("m@enforce:deny-all", None), ("m@baseline", None)]:
        assert "9000" in app.heard(model, stream, tools=tools)[0]
    app.heard("m@enforce:deny-all", stream)
    (event,) = app.events("ungated")
    assert "offered no tools" in event["reason"]
    assert counted() == before + 1
