"""What the builder does to varied histograms."""

import hist
import numpy as np
import pytest

import templfit


def weighted(values, variances):
    histogram = hist.Hist.new.Reg(len(values), 0, 1).Weight()
    histogram[...] = np.column_stack([values, variances])
    return histogram


def started(nominal):
    builder = templfit.Builder()
    builder.add_channel("sr", nominal if isinstance(nominal, hist.Hist) else np.abs(nominal))
    builder.add_sample("sr", "s", nominal, normfactors=["mu"], mc_stats=False)
    return builder


def effects(builder):
    [sample] = builder.workspace().to_dict()["channels"][0]["samples"]
    return {item["type"]: item["data"] for item in sample["modifiers"] if item["name"] == "a"}


def sides(builder):
    """The yields at +1 and -1 sigma."""
    model = builder.workspace().model()
    return np.array([model.yields({"a": sigma})["sr"] for sigma in (1, -1)])


def varied(nominal, *templates, **options):
    builder = started(nominal)
    builder.add_variation("sr", "s", "a", *templates, **options)
    return builder


def near(values):
    return pytest.approx(np.array(values, float))


@pytest.mark.parametrize(
    ("kind", "shift"),
    [
        (True, [3.5, -2, 3.5]),  # The totals rise by 7 and 3, so the shifts 3, -2 and 3 are raised to a sum of 5.
        ("two_sided", [3, -2, 1]),
        ("absolute_mean", [3, 2, 3]),
        ("maximum", [4, -3, 4]),
    ],
)
def test_the_ways_to_symmetrise_two_sides(kind, shift):
    builder = varied([10] * 3, [14, 9, 14], [8, 13, 12], symmetrise=kind)
    assert sides(builder) == near([np.add(10, shift), np.subtract(10, shift)])


def test_shifts_on_the_same_side_do_not_cancel():
    assert sides(varied([10], [11], [11], symmetrise=True)) == near([[11], [9]])
    # The larger of the two alternates from bin to bin.
    assert sides(varied([10, 10], [13, 11], [11, 13], symmetrise=True)) == near([[12, 12], [8, 8]])
    # Each bin lies on opposite sides, but both totals rise by 2.
    assert sides(varied([10, 10], [13, 9], [9, 13], symmetrise=True)) == near([[14, 8], [6, 12]])
    # Down has the effect, and up only noise.
    assert sides(varied([10, 10], [10.2, 9.8], [6.2, 6.2], symmetrise=True)) == near([[12, 12], [8, 8]])
    [warning] = varied([10], [11], [11], symmetrise="two_sided").workspace().warnings
    assert "same side" in warning


def test_symmetrising_keeps_the_mean_size_in_every_bin_and_in_the_rate():
    nominal = np.full(5, 100.0)
    for rise, fall in np.random.default_rng(0).uniform(-10, 10, (200, 2, 5)):
        templates = effects(varied(nominal, nominal + rise, nominal + fall, symmetrise=True, split=False))["histosys"]
        shift = templates["hi_data"] - nominal
        assert templates["lo_data"] == near(nominal - shift)
        assert (abs(shift) > (abs(rise) + abs(fall)) / 2 - 1e-9).all()
        assert abs(shift.sum()) > (abs(rise.sum()) + abs(fall.sum())) / 2 - 1e-9


@pytest.mark.parametrize("kind", [True, "one_sided", "cabinetry", "two_sided", "absolute_mean", "maximum"])
@pytest.mark.parametrize("smooth", [0, 1])
def test_no_yield_is_mirrored_below_zero(kind, smooth):
    down = [[100, 1, 0]] if kind in ("two_sided", "absolute_mean", "maximum") else []
    templates = effects(varied([100, 2, 0], [100, 20, 1], *down, symmetrise=kind, smooth=smooth))["histosys"]
    assert min(templates["hi_data"] + templates["lo_data"]) == 0


def test_a_negative_nominal_is_mirrored_in_full():
    templates = effects(varied([10, -1], [30, -0.5], symmetrise=True, split=False))["histosys"]
    assert templates["lo_data"] == [0, -1.5]


def test_cabinetrys_convention_is_that_of_cabinetry(tmp_path):
    cabinetry = pytest.importorskip("cabinetry")
    nominal = [10.0, 20.0, 30.0]
    up = [14.0, 21.0, 31.0]
    region = {"Name": "sr"}
    sample = {"Name": "s"}
    systematic = {"Name": "a", "Down": {"Symmetrize": True}}
    for values, variation, template in ((nominal, {}, None), (up, systematic, "Up")):
        name = cabinetry.histo.name(region, sample, variation, template=template)
        cabinetry.histo.Histogram.from_arrays([0, 1, 2, 3], values, [1, 1, 1]).save(tmp_path / f"{name}_modified")
    peer = cabinetry.workspace.WorkspaceBuilder({"General": {"HistogramFolder": tmp_path}})
    ours = effects(varied(nominal, up, symmetrise="cabinetry"))
    modifiers = peer.normplusshape_modifiers(region, sample, systematic)
    assert [modifier["type"] for modifier in modifiers] == list(ours)
    for modifier in modifiers:
        for key, value in modifier["data"].items():
            assert ours[modifier["type"]][key] == pytest.approx(value)


def test_only_the_shape_or_the_rate_is_kept():
    shape = varied([10, 10], [18, 6], [8, 8], keep="shape")
    assert list(effects(shape)) == ["histosys"]
    assert sides(shape) == near([[15, 5], [10, 10]])
    assert effects(varied([10, 10], [18, 6], [8, 8], keep="rate")) == {"normsys": pytest.approx({"hi": 1.2, "lo": 0.8})}
    assert sides(varied([10, 10], [18, 6], keep="shape", symmetrise=True)) == near([[15, 5], [5, 15]])
    assert effects(varied([10], [12], [9], keep="shape", group="theory")) == {}


def test_the_ratio_to_a_reference_is_carried_over():
    assert sides(varied([10, 20], [6, 3], [4, 5], reference=[5, 4])) == near([[12, 15], [8, 25]])
    builder = varied([10, 20], [6, 3], symmetrise=True, reference=[5, 0])
    assert sides(builder) == near([[12, 20], [8, 20]])
    assert "reference has a bin of 0" in builder.workspace().warnings[0]


def test_smoothing_keeps_significant_steps_and_the_total():
    nominal = weighted([100] * 6, [4] * 6)  # A step between two bins has an error of 4.
    up = weighted([102, 98, 101, 99, 133, 127], [4] * 6)
    assert sides(varied(nominal, up, nominal, smooth_significance=2))[0] == near([100] * 4 + [130] * 2)
    assert sides(varied(nominal, up, nominal, smooth_significance=1.4))[0] == near([100] * 4 + [133, 127])
    assert sides(varied(nominal, up, nominal, smooth_significance=20))[0] == near([110] * 6)
    then_averaged = varied(nominal, up, nominal, smooth_significance=2, smooth=1)
    assert sides(then_averaged)[0] == near([100, 100, 100, 107.5, 122.5, 130])
    # The errors that count are the reference's.
    relative = varied([10] * 6, up, nominal, reference=nominal, smooth_significance=2)
    assert sides(relative)[0] == near([10] * 4 + [13] * 2)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [[13, 22], [6, 20]]),
        ({"method": "hessian"}, [[15, 20 + 5**0.5], [5, 20 - 5**0.5]]),
        ({"method": "rms"}, [[10 + 12.5**0.5, 20 + 2.5**0.5], [10 - 12.5**0.5, 20 - 2.5**0.5]]),
        ({"keep": "rate"}, np.outer([34 / 30, 28 / 30], [10, 20])),
        ({"keep": "shape"}, [[13 * 30 / 34, 22 * 30 / 28], [6 * 30 / 28, 21 * 30 / 34]]),
    ],
)
def test_envelopes(options, expected):
    builder = started([10, 20])
    builder.add_envelope("sr", "s", "a", [[13, 21], [6, 22]], **options)
    assert sides(builder) == near(expected)


def test_shape_and_rate_are_pruned_separately():
    builder = started([100, 100])
    builder.add_variation("sr", "s", "flat", [110.11, 109.89], [90, 90], group="jets")
    builder.add_variation("sr", "s", "tilt", [110, 90.2], [90, 110], group="jets")
    builder.add_variation("sr", "s", "whole", [100.8, 100.8], [100, 100], split=False)
    builder.add_normsys("tiny", 1.002, 0.999, group="leptons")
    builder.set_parameter("tiny", label="Tiny")
    dropped = builder.prune(shape=0.01, rate=0.005)
    assert [(row.systematic, row.part, row.size) for row in dropped.rows] == [
        ("flat", "shape", pytest.approx(0.001)),
        ("tilt", "rate", pytest.approx(0.001)),
        ("tiny", "rate", pytest.approx(0.002)),
    ]
    assert "tiny" in repr(dropped)
    workspace = builder.workspace()
    left = workspace.to_dict()["channels"][0]["samples"][0]["modifiers"][1:]
    assert [(item["name"], item["type"]) for item in left] == [
        ("flat", "normsys"),
        ("tilt", "histosys"),
        ("whole", "histosys"),
    ]
    assert workspace.groups == {"jets": ("flat", "tilt")}
    assert not workspace.warnings


def test_a_group_has_an_impact():
    builder = started([100])
    builder.add_normsys("a", 1.1, group="theory")
    assert "theory" in templfit.impacts(builder.workspace().model(), method="global").groups


@pytest.mark.parametrize(
    ("templates", "options", "words"),
    [
        ([[1, 2]], {"symmetrise": "maximum"}, "variation 'a': .* needs a down"),
        ([[1, 2], [1, 2]], {"symmetrise": "cabinetry"}, "variation 'a': .* takes no down"),
        ([[1, 2]], {"symmetrise": "max"}, "symmetrise must be .*'maximum'"),
        ([[1, 2], [1, 2]], {"keep": "norm"}, "keep must be .*'rate'"),
        ([[0, 0], [1, 2]], {"keep": "shape"}, "variation 'a': .* sums to 0"),
        ([[1, 2], [1, 2]], {"smooth_significance": 1}, "variances of the nominal"),
        ([[1, 2], [1, 2]], {"smooth_significance": -1}, "must be 0 or more"),
        ([[1, 2], [1, 2]], {"reference": [1]}, "bins are not those"),
    ],
)
def test_bad_options_are_named(templates, options, words):
    with pytest.raises(templfit.InputError, match=words):
        varied([1, 2], *templates, **options)
