from scoring.wording import percent


def test_a_share_and_its_complement_add_up_to_a_hundred():
    for k in range(2, 1999):
        shown = [float(percent(own / 2000).rstrip("%")) for own in (k, 2000 - k)]
        assert round(sum(shown), 6) == 100
