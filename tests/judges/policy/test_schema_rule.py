import pytest

from tests.support.policies import outcome

SCHEMA = {
    "type": "object",
    "properties": {"n": {"type": "integer"}, "code": {"$ref": "#/$defs/code"}},
    "required": ["n"],
    "$defs": {"code": {"type": "string", "pattern": r"^[A-Z\u00c4]+$"}},
}
SLOW, BAIT = "^(a+)+$", "a" * 5000 + "b"


def checked(arguments, schema=SCHEMA, **keys):
    return outcome({"kind": "schema"} | keys, arguments, parameters=schema)


def test_arguments_must_fit_the_tools_own_schema():
    assert checked({"n": 1, "code": "AÄ", "more": 1}) == "passes"
    for wrong in ({}, {"n": "1"}, {"n": True}, {"n": 1, "code": "a"}, {"n": 1, "code": "A\n"}):
        assert checked(wrong) == "fires", wrong


def test_closed_also_refuses_arguments_that_the_schema_does_not_name():
    assert checked({"n": 1}, closed=True) == "passes"
    assert checked({"n": 1, "more": 1}, closed=True) == "fires"


def test_a_schema_in_the_rule_wins_over_the_clients():
    assert outcome({"kind": "schema", "schema": SCHEMA}, {}, parameters={}) == "fires"


def test_a_tool_without_a_schema_takes_no_arguments():
    assert (checked({}, None), checked({"n": 1}, None)) == ("passes", "unverifiable")


def test_a_reference_outside_the_schema_is_never_fetched(server, tmp_path):
    (tmp_path / "any.json").write_text("{}")
    for address in (f"{server.url}/any.json", (tmp_path / "any.json").as_uri()):
        assert checked({}, {"$ref": address}) == "unverifiable"
    assert not server.received


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "dict"},
        {"$ref": "#"},
        {"properties": {"n": {"pattern": "(?=a)"}}},
        {"patternProperties": {SLOW: {}}, "unevaluatedProperties": False},
        {
            "$ref": "#/$defs/0",
            "$defs": {str(i): {"allOf": [{"$ref": f"#/$defs/{i + 1}"}] * 2} for i in range(40)}
            | {"40": {}},
        },
    ],
)
def test_a_schema_that_cannot_be_applied_fires(schema):
    assert checked({"n": "a"}, schema) == "unverifiable"


def test_no_pattern_of_a_schema_can_stall_the_gate():
    dialect = {"$schema": "http://json-schema.org/draft-07/schema#"}
    assert checked({"n": BAIT}, {"properties": {"n": dialect | {"pattern": SLOW}}}) == "fires"
    keyed = {"patternProperties": {SLOW: {"type": "integer"}}, "additionalProperties": False}
    found = [checked(arguments, keyed) for arguments in ({"aa": 1}, {"aa": "1"}, {BAIT: 1})]
    assert found == ["passes", "fires", "fires"]


def test_unique_items_are_told_apart_as_json_does():
    unique = {"properties": {"n": {"uniqueItems": True}}}
    assert checked({"n": [1, True, *({"a": i} for i in range(20_000))]}, unique) == "passes"
    assert checked({"n": [{"a": 1, "b": [2]}, {"b": [2.0], "a": 1}]}, unique) == "fires"
