import pytest

from adapters.benchmarks.traffic.selection import selects
from veto_core.formats.moments import moment


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ("2026-03-14", "23:59:59.999999"),
        ("2026-03-14T09:30", "09:30:59.999999"),
        ("2026-03-14 10:30+01:00", "09:30:59.999999"),
        ("20260314T0930Z", "09:30:59.999999"),
        ("20260314T093041Z", "09:30:41.999999"),
        ("2026-03-14T09:30:41", "09:30:41.999999"),
        ("2026-03-14T09:30:41.2", "09:30:41.200000"),
        ("2026-03-14T10+01:00", "09:00:00"),
    ],
)
def test_an_end_takes_in_all_that_it_names(text, last):
    assert moment(text, end=True).isoformat() == f"2026-03-14T{last}+00:00"


def test_traffic_is_selected_as_it_is_searched():
    period = {"since": "2026-03-14T09:30", "until": "2026-03-14T09:30"}
    times = ["09:29:59.9", "09:30:00", "09:30:59.9", "09:31:00"]
    assert [selects(period, f"2026-03-14T{t}Z", "pay") for t in times] == [False, True, True, False]
