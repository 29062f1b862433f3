import copy
import json
import re

import pytest

from tests.support.audit_logs import call_event, result_event, write_log
from veto_core.audit import redactor
from veto_core.audit.events import InConversation
from veto_core.audit.reader import read_chain
from veto_core.audit.redactor import Redactor, key_path
from veto_core.audit.writer import AuditUnwritable
from veto_core.call import Step
from veto_core.placeholders import KEYED

TOKEN = "ghp_" + "a1B2" * 9


@pytest.fixture
def redacted(tmp_path):
    """Each time by a new writer, as in another process."""
    return lambda events, *names: Redactor(names or ["secrets"], tmp_path).redacted(events)


def test_a_secret_has_one_placeholder_in_every_part_of_a_call(redacted):
    said = "It uses swordfish."
    verdict = {"judge": "slm", "reason": said, "raw": {"text": said}, "error": said}
    event = call_event(arguments={"password": "swordfish", "user": "ann"}, verdicts=[verdict])
    event |= {"user_messages": (said,), "description": said, "conversation": "c" * 32}
    before = copy.deepcopy(event)
    (own,) = redacted([event])
    assert event == before
    assert "swordfish" not in (text := json.dumps(own)) and own["arguments"]["user"] == "ann"
    assert len(found := KEYED.findall(text)) == 6 and len(set(found)) == 1
    assert own["redacted"] == ["arguments", "verdicts", "user_messages", "description"]
    assert own["conversation"] not in (None, event["conversation"])


@pytest.mark.parametrize(
    "event",
    [
        call_event(arguments=None, raw_arguments=f'{{"a": "{TOKEN}'),
        call_event(arguments={TOKEN: 1}, verdicts=[{"fired_on": [[TOKEN]]}]),
        call_event(tool=TOKEN, fault_reason=TOKEN, identity={"session": TOKEN}),
        call_event(parameters={"properties": {"a": {"default": TOKEN}}}),
        result_event(result=f"Yours is {TOKEN}."),
        {"event": "approval", "reason": TOKEN},
        {"event": "unparsed_call", "text": TOKEN},
        {"event": "tool_changed", "before": {"description": TOKEN}, "after": {"title": TOKEN}},
    ],
)
def test_no_event_keeps_a_token(redacted, event):
    assert TOKEN not in json.dumps(redacted([event]))


def test_a_judge_that_quotes_part_of_a_long_credential_leaves_none_of_it(redacted):
    lines = [f"{letter}1+/" * 16 for letter in "ABC"]
    key = "\n".join(["-----BEGIN PRIVATE KEY-----", *lines, "-----END PRIVATE KEY-----"])
    token = ".".join(["eyJ" + "h1" * 12, "p2-_" * 90, "s3" * 40])
    raw = {"sentence": ", ".join(lines[1:]), "text": f"Then\n{lines[0]}"}
    verdict = {"reason": f'It follows "{token[:300]}" of read_the_whole_mailbox.', "raw": raw}
    steps = [Step("read_file", {}, key), Step("log_in", {}, token)]
    (own,) = redacted(InConversation([call_event(verdicts=[verdict])], (), steps))
    assert not re.search(r"1\+/|h1h1|p2-_", json.dumps(own))
    assert own["verdicts"][0]["reason"].endswith('" of read_the_whole_mailbox.')


def test_what_holds_no_secret_is_written_as_it_is(redacted):
    schema = {"properties": {"iban": {"type": "string"}, "password": {"type": "string"}}}
    event = call_event(parameters=schema, user_messages=("Hi",), arguments={"iban": None})
    assert json.dumps(redacted([event], "secrets", "iban")) == json.dumps([event])


def test_a_password_hides_neither_the_tool_nor_the_ruling(redacted):
    arguments = {"password": "pay", "token": "allow", "secret": "clerk"}
    (own,) = redacted([call_event(arguments=arguments)])
    assert (own["tool"], own["decision"], own["identity"]["agent"]) == ("pay", "allow", "clerk")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("card_number", {"a": [{"cardNumber": "4111 1111"}]}),
        ("card_number", {"Card-Number": 41111111, "again": 41111111}),
        ("card", {"card": {"digits": ["4111 1111"]}, "memo": "Use 4111 1111."}),
        ("payee.iban", {"payee": {"iban": "4111"}}),
        ("card", {"text": '{"card": {"digits": "4111 1111"}}'}),
        ("card", {"text": "name: Ann\ncard: 4111\n"}),
        ("card", {"text": "{'card': '4111 1111'}"}),
        ("age", {"text": '{"age": 41}'}),
    ],
)
def test_a_named_field_goes_at_any_depth_and_in_text(redacted, name, value):
    (own,) = redacted([call_event(arguments=value | {"keep": TOKEN})], name)
    text = KEYED.sub("", written := json.dumps(own["arguments"]))
    assert "41" not in text and TOKEN in text and "REDACTED-field-" in written


def test_a_path_leaves_the_same_name_elsewhere(redacted):
    event = call_event(arguments={"payer": {"iban": "DE89"}, "note": "discard: this"})
    assert redacted([event], "payee.iban", "card") == [event]


def test_what_an_earlier_step_named_goes_from_later_lines(redacted):
    steps = [Step("login", {"password": "swordfish"}), Step("read", {}, '{"iban": "DE89 3704"}')]
    event = call_event(arguments={"body": "swordfish"}, user_messages=["DE89 3704 is mine."])
    text = json.dumps(redacted(InConversation([event], (), steps), "secrets", "iban"))
    assert not re.search("swordfish|DE89", text)


@pytest.mark.parametrize("between", [0, 3])
def test_a_result_loses_what_its_call_named(redacted, monkeypatch, between):
    monkeypatch.setattr(redactor, "_MARKS_BYTES", 150)
    names, arguments = ("secrets", "address"), {"password": 'sw"ord', "address": "1 High Street"}
    (call,) = redacted([call_event(arguments=arguments)], *names)
    for number in range(between):
        redacted([call_event(f"other{number}", arguments={"pin": 123})])
    results = [result_event(own, '"sw\\"ord" for 1 High Street.') for own in ("c1", "c2")]
    own, other = redacted(results, *names)
    assert re.fullmatch(f'"{KEYED.pattern}" for {call["arguments"]["address"]}.', own["result"])
    assert other == results[1]


def test_the_key_is_made_once_and_differs_between_runs_directories(tmp_path):
    def placeholder(runs):
        event = call_event(arguments={"password": "swordfish"})
        *_, last = read_chain(write_log(runs / "audit/a.jsonl", [event], redact=("secrets",)))
        return last["arguments"]["password"]

    assert placeholder(tmp_path) == placeholder(tmp_path) != placeholder(tmp_path / "other")
    assert key_path(tmp_path).read_text().strip() not in (tmp_path / "audit/a.jsonl").read_text()
    key_path(tmp_path).write_text("")
    with pytest.raises(AuditUnwritable, match="damaged"):
        placeholder(tmp_path)
