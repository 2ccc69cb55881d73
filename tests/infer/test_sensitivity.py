"""The derivatives of expected figures, against closed forms and finite differences."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from models import MU, counting, deviance, model_of, two_bins
from scipy import optimize, stats

import templfit
from templfit.cli import run
from validation.differences import FIGURES, difference, flat, from_other_verbs, nominals_of
from validation.random_models import extended, histfactory, histosys, modifier, normsys, sample, workspace

EXAMPLES = Path(__file__).parents[2] / "examples"
FLOOR = 1e-9  # as datacards have it


def check_differences(document, figure, values=None, mask=(), empty_cells=(), **options):
    """Along a random change of all yields and errors at once, and for adding events to each of the empty cells."""

    def result_of(loaded):
        return templfit.sensitivity(loaded.model(mask=mask), figure, values, **options)

    def slope(*change):
        return difference(document, lambda loaded: result_of(loaded).value, *change)

    result = result_of(templfit.load(document))
    nominals = nominals_of(document)
    relative, log_errors = np.random.default_rng(0).normal(size=(2, len(nominals)))
    by_yield = flat(result.by_yield)
    terms = np.where(nominals == 0, 0, by_yield) * nominals * relative + flat(result.by_log_error) * log_errors
    assert terms.sum() == pytest.approx(slope(nominals * relative, log_errors, 1e-5), abs=1e-6 * np.linalg.norm(terms))
    for cell in empty_cells:
        wanted = slope(np.eye(len(nominals))[cell], 0 * nominals, 1e-4, True)
        assert by_yield[cell] == pytest.approx(wanted, rel=1e-4, abs=1e-8)
    return result


def test_one_bin_has_its_closed_forms():
    s, b = 12.0, 50.0
    model = model_of(counting(0, s, b))
    z = np.sqrt(deviance(b, s + b))
    result = templfit.sensitivity(model)
    assert result.value == pytest.approx(z)
    assert flat(result.by_yield) == pytest.approx([np.log1p(s / b) / z, (np.log1p(s / b) - s / b) / z])

    events = optimize.brentq(lambda events: deviance(b + events, b) - stats.norm.ppf(0.95) ** 2, 1, 100)
    result = templfit.sensitivity(model, "limit", cl=0.9)
    assert result.value == pytest.approx(events / s)
    by_background = ((b + events) * np.log1p(events / b) / events - 1) / s
    assert flat(result.by_yield) == pytest.approx([-events / s**2, by_background])

    result = templfit.sensitivity(model, "error", {"mu": 3})
    root = np.sqrt(3 * s + b)
    assert result.value == pytest.approx(root / s)
    assert flat(result.by_yield) == pytest.approx([1.5 / (root * s) - root / s**2, 0.5 / (root * s)])


@pytest.mark.parametrize("kind", ["staterror", "shapesys"])
def test_an_mc_error_adds_to_the_variance(kind):
    result = templfit.sensitivity(model_of(counting(0, 12, 50, modifier("stat", kind, [4.0]))), "error")
    assert result.by_log_error["sr"]["background"] == pytest.approx([4**2 / np.sqrt(12 + 50 + 4**2) / 12])


@pytest.mark.parametrize("figure", FIGURES)
@pytest.mark.parametrize("seed", [0, 3])
def test_random_pyhf_models(seed, figure):
    document = histfactory(seed, awkward=seed % 2)
    result = check_differences(document, figure)
    assert result.value == pytest.approx(from_other_verbs(model_of(document), figure, dict(result.settings["truth"])))


@pytest.mark.parametrize("figure", FIGURES)
@pytest.mark.parametrize("seed", [0, 1])
def test_random_models_with_every_extension(seed, figure):
    check_differences(extended(seed), figure, {"a": 0.3})


def with_empty_cells(*modifiers, **keys):
    """Bin 1 has no signal, bin 2 lacks one background, and bin 3 has nothing."""
    shape = histosys("shape", [44, 22, 0, 0], [38, 17, 0, 0], shape_only=True)
    return workspace(
        {
            "sr": (
                [0] * 4,
                sample("signal", [9, 0, 6, 0], MU, normsys("theory", 1.2, 0.8), **keys),
                sample("top", [40, 20, 0, 0], shape, normsys("rate", 1.3, 0.8), *modifiers, **keys),
                sample("fakes", [10, 30, 8, 0], normsys("fakes", 1.2, 0.7), *modifiers, **keys),
            )
        }
    )


@pytest.mark.parametrize("figure", FIGURES)
@pytest.mark.parametrize("keys", [{}, {"floor": FLOOR, "total": 45}, {"morphing": "log", "floor": 0, "total": 45}])
def test_events_added_to_empty_cells(figure, keys):
    document = with_empty_cells(modifier("stat", "staterror", [3.0, 2.0, 1.0, 0.0]), **keys)
    finite = [1, 6, 7] if figure == "significance" else [1, 3, 6, 7]
    result = check_differences(document, figure, empty_cells=finite)
    if figure == "significance":
        assert result.by_yield["sr"]["signal"][3] == np.inf
        assert "no finite derivative in the yield of sr/signal[3]" in result.warnings[-1]


@pytest.mark.parametrize("figure", FIGURES)
def test_the_derivatives_are_those_of_with_yields(figure):
    model = model_of(with_empty_cells(modifier("stat", "staterror", [3.0, 2.0, 0.0, 0.0]), floor=FLOOR, total=45))
    up, down = (model.with_yields({"sr": {"top": [40 + step, 20, 0, 0]}}) for step in (0.01, -0.01))
    slope = (templfit.sensitivity(up, figure).value - templfit.sensitivity(down, figure).value) / 0.02
    assert templfit.sensitivity(model, figure).by_yield["sr"]["top"][0] == pytest.approx(slope, rel=1e-4)


def test_a_limit_without_background_rises_steeply_with_the_first():
    result = templfit.sensitivity(model_of(counting(0, 2, 0)), "limit")
    assert result.value == pytest.approx(stats.norm.ppf(0.975) ** 2 / 4)
    assert flat(result.by_yield) == pytest.approx([-result.value / 2, np.inf])


@pytest.mark.parametrize("figure", FIGURES)
@pytest.mark.parametrize(
    "waking",
    [
        modifier("stat", "shapesys", [1.0, 1.0]),
        modifier("free", "shapefactor"),
        histosys("shape", [6, 1], [4, 0], interpolation="exponential"),
    ],
    ids=lambda item: item["type"],
)
def test_a_cell_whose_first_events_change_the_model_is_named(figure, waking):
    samples = [sample("s", [5, 9], MU), sample("b", [30, 20]), sample("rare", [5, 0], waking)]
    document = workspace({"sr": ([0, 0], *samples)})
    result = templfit.sensitivity(model_of(document), figure)
    assert np.isnan(flat(result.by_yield)).tolist() == [False] * 5 + [True]
    assert "sr/rare[1]" in result.warnings[-1]


def test_the_error_jumps_where_a_floor_holds_back_a_variation():
    rare = sample("rare", [5, 3, 0], histosys("shape", [6, 2, 1], [4, 4, 0], shape_only=True), floor=FLOOR)
    document = workspace({"sr": ([0] * 3, sample("s", [5, 2, 9], MU), sample("b", [30, 9, 20]), rare)})
    assert np.isnan(flat(check_differences(document, "error").by_yield)).tolist() == [False] * 8 + [True]


@pytest.mark.parametrize("figure", FIGURES)
def test_gaussian_bins_masks_several_pois_fixed_values_and_stated_widths(figure):
    stat = modifier("stat", "staterror", [3.0, 2.0, 2.0])
    stated = modifier("stated", "shapesys", [2.0, 2.0, 2.0])
    samples = [
        sample("s", [5, 9, 3], MU, stat),
        sample("t", [1, 2, 9], modifier("nu", "normfactor"), stat),
        sample("b", [30, 20, 10], stated, normsys("rate", 1.2, 0.9), histosys("tilt", [33, 20, 8], [28, 20, 13])),
    ]
    document = workspace({"a": ([0] * 3, *samples), "b": ([0] * 3, *samples[:2])}, poi=["mu", "nu"])
    document["measurements"][0]["config"]["parameters"] = [{"name": "stated", "sigmas": [0.1] * 3}]
    document["observations"][1]["errors"] = [3, 4, 5]
    result = check_differences(document, figure, {"mu": 0.7}, mask="a:1", poi="nu", fixed={"tilt": 1.4})
    assert not flat(result.by_yield)[[1, 4, 7]].any()
    model = templfit.load(document).model(mask="a:1")
    wanted = from_other_verbs(model, figure, dict(result.settings["truth"]), poi="nu", fixed={"tilt": 1.4})
    assert result.value == pytest.approx(wanted)


@pytest.mark.parametrize("figure", ["significance", "limit"])
def test_a_fit_that_ends_at_a_bound(figure):
    document = counting(0, 20, 50, normsys("rate", 1.3, 0.7))
    assert "at a bound: rate" in check_differences(document, figure, bounds={"rate": (-0.2, 0.2)}).warnings


@pytest.mark.parametrize("floor", [{}, {"floor": FLOOR}], ids=["wall", "floor"])
def test_a_fit_that_ends_where_a_yield_reaches_zero(floor):
    shape = histosys("shape", [70, 8], [30, -6], shape_only=bool(floor))
    backgrounds = [sample("b", [50, 1], shape, **floor), sample("c", [5, 0.5 if floor else 0])]
    document = workspace({"sr": ([0, 0], sample("s", [20, 1], MU), *backgrounds)})
    check_differences(document, "limit")


@pytest.mark.parametrize("figure", FIGURES)
def test_no_observed_count_is_used(figure):
    document = two_bins()
    wanted = templfit.sensitivity(model_of(document), figure)
    document["observations"][0]["data"] = [500, 3]
    for blind in ((), "sr", "mu"):
        result = templfit.sensitivity(templfit.load(document).model(blind=blind), figure)
        assert result.content() == wanted.content()
        assert result.warnings == wanted.warnings


def test_a_result_with_special_numbers_prints_and_survives_a_file(tmp_path):
    result = templfit.sensitivity(model_of(with_empty_cells()))
    result.save(tmp_path / "result.json")
    loaded = templfit.load_result(tmp_path / "result.json")
    assert loaded == result
    assert str(loaded) == str(result)
    assert str(result).splitlines()[3].split()[:3] == ["sr", "signal", "2"]
    with pytest.raises(ValueError, match="read-only"):
        loaded.by_yield["sr"]["top"][0] = 0


TWINS = workspace(
    {"sr": ([0, 0], sample("s", [5, 1], MU), *(sample(n, [9, 9], modifier(n, "normfactor")) for n in "ab"))}
)
SPLIT = counting(0, 5, 9, modifier("stat", "staterror", [1.0]), settings=[{"name": "stat", "sigmas_low": [0.3]}])
WALL = workspace({"sr": ([0, 0], sample("s", [5, 0], MU), sample("b", [9, 0], histosys("shape", [11, 1], [8, 0])))})
STEP = counting(0, 5, 9, modifier("step", "formula", "1 + (mu > 2)"))
PULLED = counting(0, 5, 9, modifier("k", "normfactor"))
PULLED["measurements"][0]["config"]["correlations"] = [
    {"parameters": ["mu", "k"], "tikhonov": {"strength": 1, "order": 1}}
]
PDF = counting(0, 5, 9)
PDF["channels"][0]["axes"] = [{"name": "x", "edges": [0, 1]}]
PDF["channels"][0]["samples"][0]["pdf"] = {"type": "uniform", "x": "x"}


@pytest.mark.parametrize(
    ("document", "arguments", "options", "words"),
    [
        (two_bins(), ["limits"], {}, "limit"),
        (two_bins(), ["limit", {"mu": 1}], {}, "mu must be 0"),
        (two_bins(), ["significance", {"mu": 0}], {}, "above 0"),
        (two_bins(), ["error", {"mu": 0}], {}, "no error at a bound"),
        (two_bins(), ["error", {"mu": -1}], {}, "mu is outside its bounds"),
        (two_bins(), ["error", {"stat": 1.1}], {"fixed": "stat"}, "fixed at another value"),
        (counting(0, 2, 0), [], {}, "no finite significance"),
        (counting(0, 0, 2), [], {}, "significance is 0"),
        (counting(0, 0, 2), ["error"], {}, "do not determine mu"),
        (TWINS, [], {}, "do not determine a, b separately"),
        (WALL, ["error"], {}, "holds the yield at zero in channel 'sr' bin 1"),
        (STEP, [], {}, "a formula jumps"),
        (PULLED, ["limit"], {}, "a penalty pulls mu"),
        (PDF, [], {}, "sample 'signal': derivatives in the yields need a template"),
        (SPLIT, [], {}, "parameter 'stat': with sigmas_low"),
    ],
)
def test_what_has_no_exact_answer_is_refused(document, arguments, options, words):
    with pytest.raises(templfit.TemplfitError, match=words):
        templfit.sensitivity(model_of(document), *arguments, **options)


def test_the_command(write, capsys):
    path = write("one_bin.json", counting(0, 12, 50))
    assert run(["sensitivity", str(path), "--figure", "error", "--inject", "mu=3"]) == 0
    assert json.loads(capsys.readouterr().out)["value"] == pytest.approx(np.sqrt(3 * 12 + 50) / 12)


def test_the_example_has_the_right_gradient_and_gains():
    example = runpy.run_path(str(EXAMPLES / "optimise_binning.py"))
    loss = example["loss"]
    point, direction = np.random.default_rng(0).normal(0, 0.3, (2, example["BINS"]))
    rise = loss(point + 1e-5 * direction)[0] - loss(point - 1e-5 * direction)[0]
    assert loss(point)[1] @ direction == pytest.approx(rise / 2e-5, rel=1e-6)
    assert example["best"].success
    assert example["best"].fun < 1.05 * loss(example["even"])[0]
