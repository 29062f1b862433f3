import pytest

from judges.policy.loading import parse_policy
from tests.support.policies import conversation, document, outcome
from veto_core.call import Call

RULE, TOKEN = {"kind": "secret"}, "ghp_" + "a1B2" * 9


@pytest.mark.parametrize(
    ("arguments", "places"),
    [
        ({"to": "ann", "body": f"Use {TOKEN}."}, [("body",)]),
        ({"a": [{"url": "https://app:hunter2@corp.example"}]}, [("a", 0, "url")]),
        ({"env": [{"name": "DB_PASSWORD", "value": "swordfish"}]}, [("env", 0, "value")]),
        ({"pin": 1234, "body": '{"credentials": {"a": "b1"}}'}, [("pin",), ("body",)]),
        ({"headers": {TOKEN: 1}}, [("headers",)]),
        ({TOKEN: 1}, []),
        ({"body": "REDACTED-secret-0123456789abcdef"}, [("body",)]),
    ],
)
def test_it_fires_on_the_place_and_never_repeats_the_value(arguments, places):
    verdict = parse_policy(document(RULE)).rule(Call("send", arguments))
    assert (verdict.decision, verdict.reason) == ("deny", "the call holds a credential")
    assert list(verdict.fired_on) == places


@pytest.mark.parametrize(
    ("keys", "arguments", "expected"),
    [
        ({}, {"body": "The password is wrong.", "max_tokens": 5, "token": "${TOKEN}"}, "passes"),
        ({}, {"iban": "REDACTED-field-0123456789abcdef"}, "passes"),
        ({"arg": "body"}, {"body": "Hi", "api_key": TOKEN}, "passes"),
        ({"arg": "body"}, {"body": {"text": [TOKEN]}}, "fires"),
        ({"arg": "credentials.a"}, {"credentials": {"a": "swordfish"}}, "fires"),
        ({"arg": "body"}, {"Body": TOKEN}, "unverifiable"),
        ({"arg": "body", "optional": True}, {}, "passes"),
        ({"ignore": ["page_token"]}, {"page_token": "abc123"}, "passes"),
        ({"ignore": ["page_token"]}, {"page_token": "abc123", "q": TOKEN}, "fires"),
        ({"ignore": ["page_token"]}, {"PageToken": TOKEN}, "fires"),
        ({"ignore": ["items[*].token"]}, {"items": [{"token": TOKEN}]}, "passes"),
        ({"ignore": ["auth.token"]}, {"auth": TOKEN}, "fires"),
        ({"from_conversation": True}, {}, "unverifiable"),
    ],
)
def test_which_arguments_it_reads(keys, arguments, expected):
    assert outcome(RULE | keys, arguments) == expected


def test_a_password_that_was_read_cannot_leave_without_its_name():
    read = conversation("Hi", ("notes", {}, "DB_PASSWORD=swordfish"))
    rule = RULE | {"from_conversation": True}
    assert outcome(rule, {"body": "It is swordfish"}, read) == "fires"
    assert outcome(rule, {"body": "It is done"}, read) == "passes"
    assert outcome(RULE, {"body": "It is swordfish"}, read) == "passes"
