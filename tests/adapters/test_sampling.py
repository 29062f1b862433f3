from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from adapters.sampling import sample
from veto_core.episode import Case

CASES = [Case(str(n), (), (f"risk-{n % 8}",)) for n in range(80)]


def risk(case):
    return case.groups[0]


@given(st.integers(1, 79), st.integers(0, 99))
def test_a_sample_is_even_across_strata_and_grows_without_reshuffling(limit, seed):
    chosen = sample(CASES, limit, risk, seed)
    counts = Counter(map(risk, chosen))
    assert len(chosen) == limit
    assert set(counts.values()) <= {limit // 8, limit // 8 + 1}
    assert all(case in sample(CASES[::-1], limit + 1, risk, seed) for case in chosen)


def test_another_seed_gives_another_sample():
    assert sample(CASES, 16, risk, 0) != sample(CASES, 16, risk, 1)
