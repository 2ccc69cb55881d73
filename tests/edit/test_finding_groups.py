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


def test_a_shape_names_its_bin_and_harmless_ones_share_a_row():
    def shape(name, hi, lo):
        return modifier(name, "histosys", {"hi_data": hi, "lo_data": lo})

    modifiers = [
        shape("tilt", [80, 130, 90], [90, 120, 90]),
        shape("noise", [100.5, 100, 100], [100.4, 100, 100]),  # a twentieth of the statistical error
        shape("more noise", [100, 100.5, 100], [100, 100.4, 100]),
        shape("wild", [100, 100, 500], [100, 100, -10]),
    ]
    channels = {"sr": ([100] * 3, sample("s", [1] * 3, MU), sample("b", [100] * 3, *modifiers))}
    huge, negative, one_sided = templfit.check(templfit.load(workspace(channels))).tables()
    assert huge.title == "huge variation: 1"
    assert "bin 2: +400.0%, -110.0%" in negative.rows[0][2]
    tilt, rest = one_sided.rows
    assert "bin 1: +30.0%, +20.0%; totals +0.0%, +0.0%" in tilt[2]
    assert rest[:2] == ("2 modifiers", 2)
