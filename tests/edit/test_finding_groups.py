"""Findings are shown once for each modifier, with the gravest first."""

from models import MU, modifier, sample, workspace

import templfit


def test_a_modifier_has_one_row_and_the_largest_shift_leads():
    small = modifier("small", "normsys", {"hi": 1.5, "lo": 1.2})  # moves 5 of 10 events
    large = modifier("large", "normsys", {"hi": 1.1, "lo": 1.05})  # moves 100 of 1000 events
    samples = [sample("s", [10], MU, small), sample("b", [1000], large)]
    channels = dict.fromkeys("xyz", ([1000], *samples))
    channels["last"] = ([5], sample("b", [9]), sample("fakes", [-1]))
    result = templfit.check(templfit.load(workspace(channels)))
    assert len(result.findings) == 7
    negative, one_sided = result.tables()
    assert negative.title == "negative bin: 1"
    assert one_sided.title == "one-sided variation: 6"
    assert [row[:2] for row in one_sided.rows] == [
        ("3 channels, sample 'b', modifier 'large'", 3),
        ("3 channels, sample 's', modifier 'small'", 3),
    ]
    _, shortened = result.tables_by_kind(1)
    assert "the first 1 of 2 groups" in shortened.title
