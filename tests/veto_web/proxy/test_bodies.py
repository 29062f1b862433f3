"""The limit on the values in a request's body."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.fake_server import completion, tool_call
from tests.support.proxy import ASK, error_of
from veto_web import bodies

TEXT = st.text('\\",a\n', max_size=8)


def test_a_conversation_with_120_csv_results_is_served(app):
    app.answers(completion("Done."))
    messages = list(ASK)
    for number in range(120):
        call = tool_call("get_table", {}, f"call_{number}")
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": '1,"a",,\n' * 6000})
    assert json.dumps(messages).count(",") > 2_000_000
    assert app.choice("m@enforce:payments", messages=messages)["message"]["content"] == "Done."


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_key_raises_the_limit_on_values(build, encoding):
    body = {"model": "m", "messages": ASK, "note": '\\"', "numbers": [0] * 1500}
    data = json.dumps(body).encode(encoding)
    refused = build(limits={"body_values": 1000}).post("/v1/chat/completions", data)
    assert "limits.body_values" in error_of(refused, 413)["message"]
    assert build(limits={"body_values": 2000}).post("/v1/chat/completions", data).status_code == 200


@given(st.lists(TEXT, min_size=1), st.integers(1, 9))
def test_commas_are_counted_outside_strings_wherever_the_pieces_are_cut(texts, size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bodies, "_PIECE_BYTES", size)
        assert bodies._commas_outside_strings(json.dumps(texts).encode()) == len(texts) - 1
