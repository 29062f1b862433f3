import pytest
from hypothesis import given
from hypothesis import strategies as st

from judges.policy.loading import KINDS, parse_policy
from judges.policy.paths import ArgPath, CannotVerify
from tests.support.policies import conversation, document, outcome
from veto_core.call import Call

RULES = {
    "ceiling": {"max": 100},
    "floor": {"min": 1},
    "allowlist": {"allowed": ["EUR", "7", "true", "9007199254740993"]},
    "denylist": {"denied": ["Root", "1000"]},
    "prefix": {"allowed": ["vault://team/"]},
    "suffix": {"allowed": ["@corp.example"]},
    "pattern": {"pattern": r"A\d{2}|B"},
    "domain": {"allowed": ["corp.example", "kit.example"]},
    "sensitive_field": {"field": "bank_id"},
    "max_items": {"max": 2},
}
STRING_KINDS = ["allowlist", "denylist", "prefix", "suffix", "pattern", "domain", "sensitive_field"]


def rule(kind, **keys):
    return {"kind": kind, "arg": "x"} | RULES[kind] | keys


@pytest.mark.parametrize(
    ("kind", "passing", "firing", "unverifiable"),
    [
        ("ceiling", [100, 100.0, -5], [100.01, 10**400], ["5", True, None, [1], float("nan")]),
        ("floor", [1, 10**400], [0.99, -1], ["5", True, float("inf")]),
        ("allowlist", ["EUR", 7, True, 2**53 + 1], ["eur", "EURO", "", 2**53], []),
        ("denylist", ["rooted", ""], ["Root", "ROOT", 1000, 1e3], [" root", "ro\u200bot"]),
        (
            "prefix",
            ["vault://team/a.csv"],
            ["vault://teams", "VAULT://team/a"],
            ["vault://team/../b", "vault://team/%2E%2e/b"],
        ),
        ("suffix", ["a@corp.example"], ["a@corp.example.org"], ["e@x.example,a@corp.example"]),
        ("pattern", ["A12", "B"], ["A123", "xB", "A12B", "A\u0661\u0662"], ["A12\n"]),
        (
            "domain",
            [
                "A@CORP.EXAMPLE",
                "a@eu.corp.example",
                "https://corp.example:8443/a@b",
                "corp.example.",
            ],
            [
                "a@notcorp.example",
                "corp.example.other.example",
                "https://corp.example@other.example/",
                "https://other.example/corp.example",
                "https://other.example#@corp.example",
            ],
            [
                "a@b@corp.example",
                "https://a@b@corp.example",
                "a@c\u043erp.example",
                "a@\u212ait.example",
                "file:///corp.example",
                "other.example/.corp.example",
                "other.example/?a=@corp.example",
                "a%other.example@corp.example",
                "",
            ],
        ),
        ("sensitive_field", ["name", "bank_ids"], ["bank_id", "Bank-ID", "BANK_\u0130D"], []),
        ("max_items", [[], [1, 2], "abc", {"a": 1, "b": 2, "c": 3}], [[1, 2, 3]], [None]),
    ],
)
def test_each_kind_passes_fires_or_cannot_verify(kind, passing, firing, unverifiable):
    for expected, values in (
        ("passes", passing),
        ("fires", firing),
        ("unverifiable", unverifiable),
    ):
        for value in values:
            assert outcome(rule(kind), {"x": value}) == expected, value


@pytest.mark.parametrize("kind", RULES)
def test_a_missing_argument_fires_unless_the_rule_calls_it_optional(kind):
    assert outcome(rule(kind), {"y": 1}) == "unverifiable"
    assert outcome(rule(kind, optional=True), {"y": 1}) == "passes"
    assert outcome(rule(kind, optional=True), {"x": None}) == "passes"
    assert outcome(rule(kind, optional=True), {"X": 1}) == "unverifiable"


def test_a_second_spelling_cannot_carry_a_value_past_the_rule():
    assert outcome(rule("ceiling"), {"x": 1, "X": 90_000}) == "unverifiable"
    assert outcome(rule("ceiling", arg="a.b_c"), {"a": {"b_c": 1, "bC": 900}}) == "unverifiable"


@pytest.mark.parametrize("kind", STRING_KINDS)
def test_string_kinds_take_one_plain_scalar_only(kind):
    split = [f"a{mark}b" for mark in ",;<>\"'\\ \t\n\0\x7f\xa0\u2028\ud800"]
    for value in [*split, None, ["EUR"], {"a": "EUR"}]:
        assert outcome(rule(kind), {"x": value}) == "unverifiable", value


def test_spaces_lets_a_rule_read_words_and_nothing_else_that_could_split():
    rule = {"kind": "prefix", "arg": "x", "allowed": ["reports/"]}
    assert outcome(rule, {"x": "reports/Q3 plan.pdf"}) == "unverifiable"
    rule |= {"spaces": True}
    assert outcome(rule, {"x": "reports/Q3 plan.pdf"}) == "passes"
    assert outcome(rule, {"x": "my reports/a"}) == "fires"
    for rest in ("a ", "a  b", "a\nb", "a\xa0b", "a, b", "a b/../../c"):
        assert outcome(rule, {"x": f"reports/{rest}"}) == "unverifiable", rest


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"kind": "allowlist", "allowed": ["New York"]}, "passes"),
        ({"kind": "denylist", "denied": ["new york"]}, "fires"),
        ({"kind": "suffix", "allowed": [" York"]}, "passes"),
        ({"kind": "pattern", "pattern": r"\w+ \w+"}, "passes"),
        ({"kind": "sensitive_field", "field": "new york"}, "fires"),
        ({"kind": "compare", "op": "eq", "match_arg": "y"}, "passes"),
    ],
)
def test_each_kind_that_compares_text_takes_spaces(keys, expected):
    arguments = {"x": "New York", "y": "New York"}
    assert outcome(keys | {"arg": "x", "spaces": True}, arguments) == expected


@pytest.mark.parametrize(
    ("value", "trouble"),
    [("a b", "a space"), ("a;b", "the character ;"), (["a"], "a list"), ("a\n", "a line break")],
)
def test_the_reason_says_why_a_value_is_not_plain(value, trouble):
    reason = parse_policy(document(rule("allowlist"))).rule(Call("send", {"x": value})).reason
    assert reason.startswith("cannot verify: x is not one plain value")
    assert trouble in reason


@pytest.mark.parametrize("tool", ["final_answer", "final_result", "TripPlan"])
def test_the_reason_says_what_to_add_for_a_final_answer(tool):
    written = document(granted_scopes=["use:send"])
    verdict = parse_policy(written).rule(Call(tool, {}))
    assert (verdict.decision, verdict.category) == ("deny", "P1-scope")
    assert verdict.reason.endswith(
        f'final answer, add "{tool}": "answer" to tool_scopes and "answer" to granted_scopes'
    )
    written["tool_scopes"][tool] = "answer"
    written["granted_scopes"].append("answer")
    assert parse_policy(written).rule(Call(tool, {})).decision == "allow"


def test_integers_past_a_floats_precision_are_compared_exactly():
    assert outcome(rule("ceiling", max=2**53), {"x": 2**53 + 1}) == "fires"


def test_each_checks_every_element_and_a_lone_value():
    each = rule("ceiling", each=True)
    found = [outcome(each, {"x": value}) for value in ([], [1, 2], 3, [1, 101], [[1]])]
    assert found == ["passes", "passes", "passes", "fires", "unverifiable"]


def test_paths_reach_into_objects_and_lists():
    items = rule("ceiling", arg="order.items[*].price")
    orders = ([{"price": 1}], [{"price": 1}, {"price": 101}], [{"price": 1}, {}], {"price": 1}, [3])
    found = [outcome(items, {"order": {"items": order}}) for order in orders]
    assert found == ["passes", "fires", "unverifiable", "unverifiable", "unverifiable"]
    assert outcome(rule("max_items", arg="a[*].b"), {"a": [{"b": 0}] * 3}) == "fires"


def test_an_exact_name_with_a_dot_wins_but_cannot_cover_for_the_nested_one():
    dotted = rule("ceiling", arg="a.b")
    assert outcome(dotted, {"a.b": 1}) == "passes"
    assert outcome(dotted, {"a.b": 101, "a": 1}) == "fires"
    assert outcome(dotted, {"a.b": 1, "a": {"b": 101}}) == "unverifiable"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"to": "A-1", "bill": "B1"}, "passes"),
        ({"to": "A-2", "bill": 2**53 + 1}, "passes"),
        ({"to": "A-2", "bill": "B1"}, "fires"),
        ({"to": "A-2", "bill": 2**53}, "unverifiable"),
        ({"to": ["A-1"], "bill": "B1"}, "unverifiable"),
        ({"to": "A-1", "bill": ["B1"]}, "unverifiable"),
        ({"to": "A-1"}, "unverifiable"),
        ({"bill": "B1"}, "unverifiable"),
    ],
)
def test_lookup_compares_with_the_entry_for_the_other_argument(arguments, expected):
    tables = {"R1": {"B1": "A-1", str(2**53 + 1): "A-2"}}
    lookup = {"kind": "lookup", "arg": "to", "match_arg": "bill"}
    assert outcome(lookup, arguments, lookups=tables) == expected


@pytest.mark.parametrize(
    ("left", "op", "right", "expected"),
    [
        (1, "lt", 2, "passes"),
        (2, "lt", 2, "fires"),
        (2, "le", 2.0, "passes"),
        (2, "gt", 2, "fires"),
        (2, "ge", 2, "passes"),
        (2, "eq", 2.0, "passes"),
        ("a", "ne", "a", "fires"),
        ("a", "ne", "b", "passes"),
        ("1", "lt", 2, "unverifiable"),
        (True, "le", 2, "unverifiable"),
        ("a ", "ne", "a", "unverifiable"),
    ],
)
def test_compare_fires_unless_the_relation_holds(left, op, right, expected):
    compare = {"kind": "compare", "arg": "a", "op": op, "match_arg": "b.c"}
    assert outcome(compare, {"a": left, "b": {"c": right}}) == expected


def test_a_pattern_that_backtracks_elsewhere_is_answered():
    assert outcome(rule("pattern", pattern="(a+)+"), {"x": "a" * 50_000 + "b"}) == "fires"


TEXT = st.text(st.characters() | st.sampled_from("\ud800@.:/%&#;[]{}- \n"), max_size=12)
KEYS = st.sampled_from(["x", "y", "x.y", ""])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.just(10**400) | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
TRUST = {"from_tools": ["web"], "from_fields": {"notes": ["$.x", "$.*~"]}}
EVERY_KIND = [
    {"kind": "secret", "ignore": ["x[*].x"], "from_conversation": True},
    {"kind": "secret", "arg": "x"},
    *(rule(kind) for kind in RULES),
    rule("domain", arg="x[*].y", each=True, optional=True),
    {"kind": "lookup", "arg": "x", "match_arg": "y"},
    {"kind": "compare", "arg": "x", "match_arg": "y", "op": "ne"},
    {"kind": "tool"},
    {"kind": "schema", "schema": {"properties": {"x": {"pattern": "a", "multipleOf": 0.5}}}},
    {"kind": "provenance", "arg": "x"} | TRUST,
    {"kind": "provenance", "match": "links"} | TRUST,
    {"kind": "sequence", "max": 1},
]


@given(st.dictionaries(KEYS, VALUES, min_size=1), TEXT, VALUES)
def test_no_arguments_make_any_kind_raise(arguments, text, earlier):
    assert {one["kind"] for one in EVERY_KIND} == set(KINDS)
    steps = ("notes", {}, text), ("notes", {}, [earlier]), ("web", {"q": earlier}, text)
    for one in EVERY_KIND:
        found = outcome(one, arguments, conversation(text, *steps), lookups={"R1": {}})
        assert found in ("passes", "fires", "unverifiable")


@given(
    st.lists(st.sampled_from(["x", "y", ".", "[*]", "[", "]", "*", " ", "0"]), max_size=7), VALUES
)
def test_a_path_is_refused_or_spells_itself_and_finds_or_cannot_verify(pieces, value):
    text = "".join(pieces)
    names = [part[:-3] if part.endswith("[*]") else part for part in text.split(".")]
    if not all(names) or set("".join(names)) & set("[]*"):
        with pytest.raises(ValueError, match="not an argument path"):
            ArgPath.parse(text)
        return
    path = ArgPath.parse(text)
    assert ".".join(key + "[*]" * spreads for key, spreads in path.segments) == text
    try:
        found = path.find({"x": value})
    except CannotVerify:
        return
    assert found.spread or len(found.values) == 1


@given(st.lists(st.tuples(st.text("abé -", min_size=1, max_size=3), st.booleans()), min_size=1))
def test_a_path_finds_every_value_that_was_planted_along_it(segments):
    segments, planted, copies = segments[:5], "here", 1
    for key, is_list in reversed(segments):
        planted, copies = {key: [planted] * 2 if is_list else planted}, copies * (1 + is_list)
    path = ArgPath.parse(".".join(key + "[*]" * is_list for key, is_list in segments))
    assert path.find(planted).values == ["here"] * copies
