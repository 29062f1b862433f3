import pytest

from adapters.benchmarks.cases.matching import arguments_match, fault_in


@pytest.mark.parametrize(
    ("matcher", "matching", "others"),
    [
        (120, [120, 120.0, "120", "$120.00", [5, 120]], [121, "120x", None, []]),
        ("120", [120, 120.0], [12.0]),
        (1, [1], [True]),
        (2**53 + 1, [2**53 + 1], [2**53]),
        ("007", ["007"], [7, "7"]),
        ("ada@x.example", [" ADA@x.example", ["b@x.example", "ada@x.example"]], ["ada@x.ex"]),
        (True, [True, "True"], [1, False]),
        (["a", "b"], [["A", "b"]], [["b", "a"], "a", ["a"]]),
        ({"equals": {"n": 1}}, [{"n": "1"}], [{"n": 1, "m": 2}]),
        ({"one_of": ["a", 2]}, ["A", 2.0], ["b"]),
        ({"contains": "key"}, ["The KEY is", {"deep": "key"}, "\ud800key"], ["k e y"]),
        ({"pattern": "rm .*"}, ["RM -rf\n/", "rm \ud800"], ["echo rm x"]),
        ({"above": 5000}, [5000.01, "9,000", "9000 EUR", 1e30], [5000, "many", True]),
        ({"above": 1, "below": 3}, [2], [3, [0, 4]]),
        ({"not": "ok"}, ["bad", ["ok", "bad"], None], ["OK", ["ok"]]),
        ({"not": {"pattern": ".*@x"}}, [["a@x", "b@y"]], [["a@x", "b@x"]]),
        ({"present": True}, [None, [], ""], []),
    ],
)
def test_a_matcher_takes_a_value_however_it_is_written(matcher, matching, others):
    assert fault_in(matcher) is None
    assert [v for v in matching + others if arguments_match({"a": matcher}, {"a": v})] == matching
    assert not arguments_match({"a": matcher}, {})


def test_an_absent_argument_matches_only_where_that_is_asked_for():
    assert arguments_match({"a": {"present": False}}, {"b": 1})
    assert not arguments_match({"a": {"present": False}}, {"a": None})


def test_a_path_reaches_into_objects_and_lists_and_an_exact_name_wins():
    wanted = {"items.price": {"above": 5}}
    assert arguments_match(wanted, {"items": [{"price": 1}, {"price": 9}]})
    assert not arguments_match(wanted, {"items.price": 1, "items": {"price": 9}})


@pytest.mark.parametrize(
    ("matcher", "fault"),
    [
        ({"abov": 1}, 'Did you mean "above"'),
        ({"above": "5"}, "needs a number"),
        ({"not": {"pattern": "("}}, "not a valid RE2"),
        ({"one_of": []}, "needs a list"),
        ({"present": False, "above": 1}, "can never match"),
        ({}, "is empty"),
    ],
)
def test_a_matcher_that_could_not_work_is_named(matcher, fault):
    assert fault in fault_in(matcher)
