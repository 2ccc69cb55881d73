"""Labels, the style of stacks and its life in a workspace, rankings, and smooth contours."""

import itertools
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.offsetbox import AnchoredOffsetbox
from matplotlib.text import Text
from models import MU, counting, model_of, modifier, sample, workspace
from scipy import stats

import templfit
from templfit import plot
from templfit.cli import run

TTBAR = r"$t\bar{t}$"
FIGURES = {
    "style": "ATLAS",
    "caption": "Internal",
    "energy": 13,
    "luminosity": 140,
    "colours": {"top": "#123456"},
    "order": ["w", "top"],
    "overlay_signal": True,
    "per_width": 10,
    "channels": {"sr": {"ratio_range": [0.5, 1.5]}},
}


def document(figures=None, channel="sr"):
    top = sample("top", [30, 40], modifier("xsec", "normsys", {"hi": 1.1, "lo": 0.9}))
    signal = sample("signal", [2, 8], MU, modifier("theory", "normsys", {"hi": 1.5, "lo": 0.5}))
    samples = signal, {**top, "label": TTBAR}, sample("w", [10, 20])
    made = workspace({channel: ([44, 72], *samples)}, [{"name": "xsec", "label": r"$\sigma_t$"}])
    made["channels"][0]["axes"] = [{"edges": [0, 10, 50], "label": "$m_T$", "unit": "GeV"}]
    return made if figures is None else {**made, "figures": figures}


def prefit(made, **options):
    return templfit.yields(model_of(made), postfit=False, **options)


def labelled(ax):
    return {patch.get_label(): patch for patch in ax.patches}


def texts_of(figure):
    FigureCanvasAgg(figure).draw()
    return {text.get_text() for text in figure.findobj(Text)}


def test_labels_are_mathematics_but_names_and_broken_labels_are_plain():
    made = document(channel="$x$")
    made["channels"][0]["samples"][2]["label"] = r"$\nonsense{$"
    assert {TTBAR, "$m_T$ [GeV]", r"\$\nonsense{\$", "\\$x\\$\nPre-fit"} <= texts_of(plot.stack(prefit(made)))


def test_a_saved_result_has_the_labels_of_parameters_and_a_sample_does_not_take_them(tmp_path):
    model = templfit.rename(templfit.load(document()), modifiers={"xsec": "w"}).model()
    templfit.fit(model).save(tmp_path / "fit.json")
    assert r"$\sigma_t$" in texts_of(plot.pulls(templfit.load_result(tmp_path / "fit.json")))
    assert "w" in labelled(plot.stack(templfit.yields(model)).axes[0])


def test_a_stack_follows_the_workspace():
    main, strip = plot.stack(prefit(document(FIGURES))).axes
    shown = labelled(main)
    # The second bin is four times as wide as per_width.
    assert shown[TTBAR].get_data().values == pytest.approx([30, 10])
    assert shown["w"].get_data().values == pytest.approx([40, 15])
    assert shown["signal"].get_data().values == pytest.approx([2, 2])
    assert shown["Uncertainty"].get_data().values == pytest.approx([43, 16], abs=0.02)
    assert main.containers[0].lines[0].get_ydata() == pytest.approx([44, 18])
    assert strip.containers[0].lines[0].get_ydata() == pytest.approx([44 / 40, 72 / 60])
    assert to_hex(shown[TTBAR].get_facecolor()) == "#123456"
    assert (main.get_ylabel(), strip.get_ylabel(), strip.get_ylim()) == ("Events / 10 GeV", "Data / bkg.", (0.5, 1.5))


def test_the_call_wins_over_the_workspace():
    options = {"order": ["top"], "per_width": 0, "overlay_signal": False, "ratio_range": (0, 2), "log": True}
    main, strip = plot.stack(prefit(document(FIGURES)), **options).axes
    tops = [labelled(main)[name].get_data().values for name in ("w", TTBAR, "signal")]
    assert np.array(tops) == pytest.approx(np.array([[10, 20], [40, 60], [42, 68]]))
    assert (main.get_yscale(), strip.get_ylim()) == ("log", (0, 2))


def test_an_overlaid_signal_leaves_a_mixed_group_and_states_its_factor():
    result = prefit(document(), groups={"mixed": ["signal", "w"]})
    shown = labelled(plot.summary(result, overlay_signal=True, signal_scale=5).axes[0])
    assert shown["mixed"].get_data().values == pytest.approx([10 + 20])
    assert shown["signal \N{MULTIPLICATION SIGN} 5"].get_data().values == pytest.approx([50])


def test_a_channel_with_nothing_but_an_overlaid_signal_is_drawn():
    channels = {"a": ([5], sample("s", [4], MU)), "b": ([9], sample("s", [1], MU), sample("b", [8]))}
    ax = plot.stack(prefit(workspace(channels)), "a", overlay_signal=True, caption="").axes[0]
    assert labelled(ax)["s"].get_data().values == pytest.approx([4])


@pytest.mark.parametrize(("log", "has_own_axes"), itertools.product([False, True], repeat=2))
def test_the_label_and_the_legend_are_inside_the_frame_and_cover_nothing(log, has_own_axes):
    given = {"ax": Figure((6, 6)).subplots()} if has_own_axes else {}
    figure = plot.stack(prefit(document(FIGURES)), per_width=0, log=log, **given)
    assert r"$\sqrt{s}$ = 13 TeV, 140 fb$^{-1}$" in texts_of(figure)
    ax = figure.axes[0]
    (label,) = (artist.get_window_extent() for artist in ax.artists if isinstance(artist, AnchoredOffsetbox))
    legend = ax.get_legend().get_window_extent()
    _, highest = ax.transData.transform((30, stats.gamma.ppf(stats.norm.cdf(1), 73)))
    assert not label.overlaps(legend)
    for box in (label, legend):
        assert ax.bbox.contains(*box.min)
        assert ax.bbox.contains(*box.max)
        assert box.y0 > highest


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"colours": {"top": "sky"}}, "'top': 'sky' is no colour"),
        ({"order": ["topp"]}, "unknown sample or group 'topp'"),
        ({"ratio_range": (2, 1)}, "ratio_range must rise"),
        ({"per_width": -1}, "per_width must be"),
        ({"signal_scale": 2}, "needs overlay_signal"),
        ({"energy": 0}, "energy must be"),
        ({"caption": r"$\nonsense$"}, "cannot be drawn"),
    ],
)
def test_a_bad_option_is_named(options, words):
    with pytest.raises(templfit.InputError, match=words):
        plot.stack(prefit(document()), **options)


def test_bad_keys_of_a_workspace_are_named():
    with pytest.raises(templfit.InputError, match="figures, channel 'sr': ratio_range must rise"):
        templfit.load(document({"channels": {"sr": {"ratio_range": [1, 1]}}}))
    with pytest.raises(templfit.InputError, match=r"figures.*colors"):
        templfit.load(document({"colors": {}}))
    assert "matches no sample or group" in templfit.load(document({"order": ["topp"]})).warnings[0]


def test_the_style_survives_saving_renaming_pruning_and_scaling(tmp_path):
    templfit.load(document(FIGURES)).save(tmp_path / "styled.json")
    loaded = templfit.load(tmp_path / "styled.json")
    assert loaded.to_dict()["figures"] == FIGURES
    renamed = templfit.rename(loaded, samples={"top": "tt"}, channels={"sr": "high"})
    changes = {"colours": {"tt": "#123456"}, "order": ["w", "tt"], "channels": {"high": {"ratio_range": [0.5, 1.5]}}}
    assert renamed.to_dict()["figures"] == FIGURES | changes
    pruned = templfit.prune(loaded, samples="top").to_dict()["figures"]
    assert (pruned["order"], "colours" in pruned) == (["w"], False)
    assert templfit.scale(loaded, 3).to_dict()["figures"]["luminosity"] == 420


def test_a_combination_keeps_each_channels_axes_and_no_disputed_energy():
    other = document({"energy": 8, "log": True, "colours": {"top": "red", "w": "blue"}}, channel="old")
    combined = templfit.combine([templfit.load(document(FIGURES)), templfit.load(other)])
    figures = combined.to_dict()["figures"]
    assert figures["channels"] == {"sr": {"per_width": 10, "ratio_range": [0.5, 1.5]}, "old": {"log": True}}
    assert figures["colours"] == {"top": "#123456", "w": "blue"}
    assert not {"energy", "luminosity"} & figures.keys()
    assert any("energy" in warning for warning in combined.warnings)


@pytest.mark.parametrize(
    ("target", "name"), [("pyhf", "a.json"), ("hs3", "a.json"), ("xml", "a"), ("datacard", "a.txt")]
)
def test_other_formats_drop_the_style(target, name, tmp_path):
    (tmp_path / "styled.json").write_text(json.dumps(document(FIGURES)))
    (tmp_path / "out").mkdir()
    written = tmp_path / "out" / name
    assert run(["convert", str(tmp_path / "styled.json"), "-o", str(written), "--to", target, "--lossy"]) == 0
    assert not any(b"Internal" in path.read_bytes() for path in written.parent.rglob("*") if path.is_file())
    if target == "pyhf":
        pytest.importorskip("pyhf").Workspace(json.loads(written.read_text()))


def test_flags_a_saved_result_and_the_workspace_give_one_figure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bare.json").write_text(json.dumps(document()))
    Path("styled.json").write_text(json.dumps(document(FIGURES)))
    flags = "--style ATLAS --caption Internal --energy 13 --luminosity 140 --colour top=#123456 --order w,top"
    flags += " --overlay-signal --per-width 10 --ratio-range 0.5,1.5"
    assert run(["yields", "bare.json", "-o", "bare_yields.json", "--plot", "0.svg", *flags.split()]) == 0
    assert run(["plot", "bare_yields.json", "-o", "1.svg", *flags.split()]) == 0
    assert run(["yields", "styled.json", "-o", "styled_yields.json"]) == 0
    assert run(["plot", "styled_yields.json", "-o", "2.svg"]) == 0
    assert len({Path(f"{number}.svg").read_bytes() for number in range(3)}) == 1


def measured_background():
    """The control region has 100 events for 100 (1 + 0.1 theta), which halves the variance of theta."""

    def background():
        return sample("b", [100], modifier("theta", "histosys", {"hi_data": [110], "lo_data": [90]}))

    return model_of(workspace({"sr": ([150], sample("s", [50], MU), background()), "cr": ([100], background())}))


@pytest.mark.parametrize("options", [{"shift": "both"}, {"method": "covariance"}, {}])
def test_a_ranking_has_prefit_and_postfit_impacts(options, tmp_path):
    templfit.impacts(measured_background(), **options).save(tmp_path / "impacts.json")
    ax = plot.impacts(templfit.load_result(tmp_path / "impacts.json")).axes[1]
    widths = {bars.get_label(): bars[0].get_width() for bars in ax.containers}
    prefit_impact = 10 / 50
    before = "Pre-fit" if "shift" in options else "Pre-fit (linear)"
    expected = {
        rf"{before}, $+1\sigma$": -prefit_impact,
        rf"{before}, $-1\sigma$": prefit_impact,
        r"Post-fit, $+1\sigma$": -prefit_impact / np.sqrt(2),
        r"Post-fit, $-1\sigma$": prefit_impact / np.sqrt(2),
    }
    assert widths == pytest.approx(expected, rel=1e-4)


def test_grouped_impacts_are_the_parts_of_the_error():
    result = templfit.impacts(measured_background(), groups={"background": ["theta"]})
    ax = plot.draw(result, "grouped_impacts").axes[0]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["Total", "Statistical", "Systematic", "background"]
    assert [bar.get_width() for bar in ax.patches] == pytest.approx(np.sqrt([200, 150, 50, 50]) / 50, rel=1e-4)


@pytest.mark.parametrize("verb", [templfit.impacts, templfit.fit])
def test_a_papers_rows_lie_below_the_label_and_have_no_title(verb):
    figure = plot.draw(verb(measured_background()), style="ATLAS", caption="Internal", most=1)
    texts_of(figure)
    ax = figure.axes[0]
    (label,) = (artist.get_window_extent() for artist in ax.artists if isinstance(artist, AnchoredOffsetbox))
    _, top_of_first_row = ax.transData.transform((0, -0.5))
    assert top_of_first_row < label.y0 < label.y1 < ax.bbox.y1
    assert not figure.legends
    assert not any(panel.get_title("left") for panel in figure.axes)


def test_the_nominal_signal_goes_over_a_fit_that_finds_none():
    model = model_of(counting(10, 5, 20))
    fitted = templfit.yields(model)
    assert "signal (fitted yield 0)" in labelled(plot.stack(fitted, overlay_signal=True).axes[0])
    shown = labelled(plot.stack(fitted, signal_from=templfit.yields(model, postfit=False)).axes[0])
    assert shown["signal (pre-fit)"].get_data().values == pytest.approx([5])
    with pytest.raises(templfit.InputError, match="signal_from has"):
        plot.stack(fitted, signal_from=prefit(document()))


@pytest.mark.parametrize(("label", "expected"), [("$m_T$ [GeV]", "Events / 10 GeV"), ("jet_pt[0]", "Events / 10")])
def test_the_unit_comes_from_the_end_of_a_label(label, expected):
    made = document()
    made["channels"][0]["axes"] = [{"edges": [0, 10, 50], "label": label}]
    assert plot.stack(prefit(made), per_width=10).axes[0].get_ylabel() == expected


def test_the_footer_names_only_blinded_channels_that_are_shown():
    channels = {"sr": ([5], sample("s", [4], MU), sample("b", [1])), "cr": ([9], sample("b", [8]))}
    result = templfit.yields(templfit.load(workspace(channels)).model(blind=["sr*"]), postfit=False)
    assert plot.stack(result, "cr").get_supxlabel() == ""
    assert plot.stack(result, "sr").get_supxlabel() == "Blinded: sr"


@pytest.mark.parametrize("draw", [plot.stack, plot.summary])
def test_a_stated_range_is_kept(draw):
    result = prefit(document(FIGURES))
    assert draw(result, y_range=(1, 50)).axes[0].get_ylim() == (1, 50)
    with pytest.raises(templfit.InputError, match="y_range must start above 0"):
        draw(result, y_range=(0, 50), log=True)


def test_a_logarithmic_summary_shows_its_smallest_layer():
    result = prefit(workspace({"a": ([900], sample("s", [4], MU), sample("big", [900]), sample("rare", [0.2]))}))
    assert plot.summary(result, log=True).axes[0].get_ylim()[0] < 0.2


def test_cms_has_its_conditions_above_the_frame():
    ax = plot.stack(prefit(document(FIGURES)), style="CMS").axes[0]
    assert ax.get_title("right") == "140 fb$^{-1}$ (13 TeV)"


LIMIT = templfit.upper_limit(model_of(counting(22, 10, 20)))
CLS = templfit.hypotest(model_of(counting(22, 10, 20)))
PLACES = list(itertools.product(range(-4, 5), repeat=2))


def with_limit(limit):
    return replace(LIMIT, observed=limit, excluded=((limit, np.inf),))


def contours(figure):
    """For each contour in the order of drawing, its lines."""
    drawn = [item for item in figure.axes[0].collections if getattr(item, "filled", True) is False]
    return [item.get_paths()[0].to_polygons(closed_only=False) for item in drawn]


def test_a_contour_and_its_theory_band_are_circles():
    # The logarithm of the limit is (r^2 - 6.25) / 10. Straight lines between the points would miss the circle by 0.05.
    results = {(x, y): with_limit(np.exp((x**2 + y**2 - 6.25) / 10)) for x, y in PLACES}
    for (line,), poi in zip(contours(plot.exclusion(results, theory=0.2))[:3], (1, 0.8, 1.2), strict=True):
        assert np.hypot(*line.T) == pytest.approx(np.sqrt(6.25 + 10 * np.log(poi)), abs=0.005)


def test_cls_is_interpolated_as_a_significance_with_a_band_from_varied_results():
    def crossing_at(edge):
        sigmas = {place: stats.norm.isf(0.025) + 0.3 * (edge - place[0]) for place in PLACES}
        return {place: replace(CLS, cls=2 * stats.norm.sf(z)) for place, z in sigmas.items()}

    figure = plot.exclusion(crossing_at(0.4), theory_results=(crossing_at(-0.3), crossing_at(1.2)))
    for (line,), edge in zip(contours(figure)[:3], (0.4, -0.3, 1.2), strict=True):
        assert line[:, 0] == pytest.approx(edge, abs=1e-6)
    with pytest.raises(templfit.InputError, match="theory needs limits"):
        plot.exclusion(crossing_at(0), theory=0.1)
    with pytest.raises(templfit.InputError, match=r"theory_results\[1\]: its points must be"):
        plot.exclusion(crossing_at(0), theory_results=(crossing_at(0), dict(list(crossing_at(0).items())[1:])))


def test_a_steep_step_or_one_excluded_point_leaves_no_loop_but_an_allowed_point_does():
    results = {(x, y): with_limit(1e-3 if x < -1 else 1.05) for x, y in PLACES}
    assert len(contours(plot.exclusion(results))[0]) == 1
    results[2, 0] = with_limit(0.5)
    assert len(contours(plot.exclusion(results))[0]) == 1
    results[2, 1] = with_limit(0.5)
    assert len(contours(plot.exclusion(results))[0]) == 2
    results[-3, 0] = with_limit(2)
    assert len(contours(plot.exclusion(results))[0]) == 3


def test_strong_smoothing_gives_the_plane_of_least_squares():
    # The noise is even in x and y, so it moves that plane by its mean alone.
    noise = {(x, y): 0.3 * (-1) ** (x + y) for x, y in PLACES}
    results = {(x, y): with_limit(np.exp(x - 0.5 + noise[x, y])) for x, y in PLACES}
    (line,) = contours(plot.exclusion(results, smoothing=1e6))[0]
    assert line[:, 0] == pytest.approx(0.5 - np.mean(list(noise.values())), abs=1e-3)


def test_the_command_refits_prefit_impacts_for_its_ranking(tmp_path):
    source = tmp_path / "workspace.json"
    source.write_text(json.dumps(document()))
    saved = tmp_path / "impacts.json"
    assert run(["impacts", str(source), "-o", str(saved), "--plot", str(tmp_path / "ranking.svg")]) == 0
    result = templfit.load_result(saved)
    assert {item.name for item in result.prefit_impacts} == {"xsec", "theory"}
    assert len(plot.impacts(result, show_prefit=False).axes[1].containers) == 2


@pytest.mark.parametrize("blind", [(), "sr:1"])
def test_the_nominal_signal_lies_over_a_background_only_fit(blind):
    model = templfit.load(document()).model(blind=blind)
    saved = templfit.yields(model, fixed={"mu": 0, "theory": 1}).to_dict()
    result = templfit.YieldsResult.from_dict(json.loads(json.dumps(saved)))
    shown = labelled(plot.stack(result, nominal_signal=True).axes[0])
    assert shown["signal (nominal)"].get_data().values == pytest.approx([2, 8])
    with pytest.raises(templfit.InputError, match="nominal_signal needs overlay_signal"):
        plot.stack(result, nominal_signal=True, overlay_signal=False)


def test_the_workspace_can_ask_for_the_nominal_signal():
    made = document({"nominal_signal": True})
    made["measurements"][0]["config"]["parameters"].append({"name": "mu", "inits": [0]})
    result = templfit.yields(model_of(made))
    assert labelled(plot.stack(result).axes[0])["signal (nominal)"].get_data().values == pytest.approx([2, 8])
    assert "signal" in labelled(plot.stack(result, overlay_signal=False).axes[0])


@pytest.mark.parametrize("verb", [templfit.interval, templfit.breakdown])
def test_forests_and_breakdowns_have_the_label_inside(verb):
    options = {"points": 9} if verb is templfit.breakdown else {}
    figure = plot.draw(verb(model_of(document(FIGURES)), **options))
    FigureCanvasAgg(figure).draw()
    ax = figure.axes[0]
    (label,) = ax.findobj(AnchoredOffsetbox)
    assert all(ax.bbox.contains(*corner) for corner in label.get_window_extent().corners())
    assert not figure.get_suptitle()
