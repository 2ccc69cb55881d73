"""Figures show the numbers of their results, keep names as text, and have nothing overlapping or cut off."""

import html
import itertools
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from models import MU, counting, model_of, modifier, sample, workspace
from scipy import stats

import templfit
from templfit import plot, unbinned
from templfit.cli import run

SEARCH = str(Path(__file__).parents[2] / "examples" / "search.json")
MODEL = model_of(SEARCH)
SHAPES = unbinned.factory("SUM::m(s[80,0,999]*Gaussian::g(x[0,9],4,w[1,0.1,3]),b[300,0,999]*Uniform::u(x))")
ODD = r"_$\bad{$ <script>document.title='run'</script>"


def by_mass(function, masses, **options):
    return {mass: function(model_of(counting(22, 3 + 2 * np.sum(mass), 20)), **options) for mass in masses}


def crowded():
    names = [f"a_systematic_uncertainty_with_a_long_name_{k}" for k in range(300)]
    channels = {
        f"signal_region_with_a_long_name_{c}": (
            [100 + c],
            sample("signal", [5], MU),
            *(
                sample(f"background_{s}", [8], *(modifier(n, "normsys", {"hi": 1.1, "lo": 0.9}) for n in names[c::40]))
                for s in range(12)
            ),
        )
        for c in range(40)
    }
    return model_of(workspace(channels))


RESULTS = {
    "stack": lambda: templfit.yields(MODEL),
    "summary": lambda: templfit.yields(crowded()),
    "templates": lambda: MODEL.workspace,
    "pulls": lambda: templfit.fit(crowded()),
    "impacts": lambda: templfit.impacts(crowded(), method="covariance"),
    "multi impacts": lambda: templfit.impacts(MODEL, pois=["mu", "norm_top"], method="covariance"),
    "compared pulls": lambda: templfit.pulls(MODEL),
    "breakdown": lambda: templfit.breakdown(MODEL, "jet_*", points=9),
    "shape test": lambda: templfit.gof(MODEL, test_stat="ad"),
    "toy shape test": lambda: templfit.gof(MODEL, test_stat="ks", toys=50),
    "correlations": lambda: templfit.simplify(MODEL),
    "forest": lambda: templfit.compatibility(crowded()),
    "interval": lambda: templfit.interval(MODEL, "norm_*"),
    "scan": lambda: templfit.scan(MODEL),
    "contours": lambda: templfit.scan(MODEL, ["mu", "norm_top"], points=9),
    "limit": lambda: templfit.upper_limit(MODEL, points=12),
    "limit alone": lambda: templfit.upper_limit(MODEL),
    "toy limit": lambda: templfit.upper_limit(model_of(counting(3, 1, 3)), toys=400),
    "limits": lambda: by_mass(templfit.upper_limit, [1, 2, 3]),
    "lep": lambda: by_mass(templfit.hypotest, [1, 2, 3], toys=400, test_stat="lep"),
    "exclusion": lambda: by_mass(templfit.hypotest, itertools.product([0, 2, 4], repeat=2)),
    "cls": lambda: templfit.hypotest(MODEL),
    "statistic": lambda: templfit.statistic(MODEL, test_stat="ttilde"),
    "gof": lambda: templfit.gof(MODEL),
    "significance": lambda: templfit.significance(model_of(counting(30, 5, 20)), toys=400),
    "global": lambda: templfit.global_significance(MODEL, "lumi", [0.99, 1.01], toys=20, workers=1),
    "belt": lambda: templfit.feldman_cousins(model_of(counting(5, 1, 3)), toys=200),
    "study": lambda: templfit.study(MODEL, toys=50, workers=1),
    "projection": lambda: templfit.project(SHAPES.model("m", SHAPES.pdf("m", "x").sample())),
}


def visible_texts(figure):
    texts = [text for legend in figure.legends for text in legend.get_texts()] + figure.texts
    for ax in figure.axes:
        texts += [ax._left_title, *ax.texts]
        for axis in (ax.xaxis, ax.yaxis) if ax.axison else ():
            low, high = sorted(axis.get_view_interval())
            ticks = [tick for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high]
            texts += [
                axis.label,
                *(label for tick in ticks for label in (tick.label1, tick.label2)),
            ] * axis.get_visible()
    return [text for text in texts if text.get_visible() and text.get_text().strip()]


@pytest.mark.parametrize(("name", "style"), zip(RESULTS, itertools.cycle(["plain", "ATLAS", "CMS", "LHCb"])))
def test_a_figure_is_labelled_and_no_text_overlaps_or_is_cut_off(name, style, tmp_path):
    result = RESULTS[name]()
    if hasattr(result, "kind"):
        result.save(tmp_path / "result.json")
        result = templfit.load_result(tmp_path / "result.json")
    figure = plot.draw(result, style=style, caption="Internal")
    FigureCanvasAgg(figure).draw()
    assert any(ax.get_xlabel() or ax.get_xticklabels() for ax in figure.axes)
    boxes = [(text.get_text(), text.get_window_extent().padded(-1.5)) for text in visible_texts(figure)]
    assert not [text for text, box in boxes if not (figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max))]
    assert not [(a, b) for (a, first), (b, second) in itertools.combinations(boxes, 2) if first.overlaps(second)]


def test_a_stack_has_real_edges_poisson_errors_and_takes_axes():
    document = workspace({"sr": ([0, 4], sample("signal", [1, 2], MU), sample("background", [3, 5]))})
    document["channels"][0]["axes"] = [{"edges": [0, 10, 50]}]
    figure = Figure()
    ax = figure.subplots()
    assert plot.stack(templfit.yields(model_of(document), postfit=False), ax=ax) is figure
    top = ax.patches[0].get_data()
    assert (list(top.values), list(top.edges)) == ([4, 7], [0, 10, 50])
    ends = np.array(ax.containers[0].lines[2][0].get_segments())[..., 1]
    assert ends == pytest.approx(np.array([[0, 1.841], [2.086, 7.163]]), abs=1e-3)


def test_the_curve_of_a_limit_is_the_closed_form():
    from models import counting_cls

    limit = templfit.upper_limit(model_of(counting(25, 4, 20)), values=[1, 3, 5])
    observed = plot.limit(limit).axes[0].lines[0].get_ydata()
    assert observed == pytest.approx([counting_cls(mu, 25, 4, 20) for mu in (1, 3, 5)], rel=1e-5)


def test_the_shaded_tail_is_the_p_value():
    result = templfit.significance(model_of(counting(30, 5, 20)))
    shaded = plot.statistic(result).axes[0].patches[1].get_data()
    assert shaded.edges[0] == pytest.approx(stats.norm.isf(result.p0) ** 2)


def test_blinded_data_change_no_figure_or_page():
    def drawn(count):
        channels = {
            "sr": ([count], sample("s", [5], MU), sample("b", [50])),
            "cr": ([70], sample("s", [9], MU), sample("b", [60])),
        }
        model = templfit.load(workspace(channels)).model(blind="sr")
        page = re.sub("<footer>.*", "", templfit.report.html(templfit.survey(model), workers=1))
        return plot.standard.render(plot.stack(templfit.yields(model)), "svg"), page

    assert drawn(50) == drawn(500)


def test_the_command_draws_at_once_or_from_a_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert (
        run(["fit", SEARCH, "-o", "fit.json", "--plot", "now.svg"]) == run(["plot", "fit.json", "-o", "later.svg"]) == 0
    )
    assert Path("now.svg").read_bytes() == Path("later.svg").read_bytes()
    assert run(["plot", "fit.json"]) == 0
    assert Path("fit.pdf").read_bytes().startswith(b"%PDF")
    for arguments, words in [
        (["fit", SEARCH, "--plot", "fit.jpg"], "must end in .pdf"),
        (["plot", "fit.json", "--kind", "belt"], "not 'fit'"),
        (["plot", "fit.json", "--log"], "has no option 'log'"),
        (["plot", "fit.json", "--label", r"mu=$\bad$", "-o", "bad.png"], "cannot be drawn"),
    ]:
        assert run(arguments) == 2
        assert words in capsys.readouterr().err
    assert not Path("bad.png").exists()


@pytest.fixture(scope="module")
def page():
    background = sample(ODD, [50, 40], modifier(ODD, "normsys", {"hi": 1.1, "lo": 0.9}))
    model = model_of(workspace({ODD: ([51, 48], sample("signal", [2, 11], MU), background)}))
    return templfit.report.html(templfit.survey(model), workers=1)


def test_the_report_keeps_names_as_text_and_names_no_address(page):
    assert page.count("<script>") == 1
    assert ODD in html.unescape(page)
    assert page.count("<img") == 8
    assert "http" not in page.replace("http-equiv", "").split("base64,")[0]


def test_the_report_shows_its_figures_and_searches_in_a_browser(page, tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on the path")
    probe = """<script>addEventListener("load", () => {
      const box = document.querySelector("[data-within=parameter-table]");
      box.value = "NORMFACTOR"; box.dispatchEvent(new Event("input"));
      const rows = [...document.querySelectorAll("#parameter-table tbody tr")].filter(row => row.offsetHeight);
      const drawn = [...document.images].every(image => image.naturalWidth);
      const facts = [document.title, rows.map(row => row.cells[0].textContent), drawn];
      document.body.textContent = JSON.stringify(facts);
    })</script>"""
    (tmp_path / "page.html").write_text(page + probe)
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking", "disable-sync"]
    flags += ["disable-component-update", f"user-data-dir={tmp_path}/profile", "dump-dom"]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    words = [browser, *(f"--{flag}" for flag in flags), (tmp_path / "page.html").as_uri()]
    shown = subprocess.run(words, capture_output=True, text=True, timeout=120, check=True).stdout
    assert '["the workspace: templfit report",["mu"],true]' in shown


def test_simulated_data_are_called_so_and_unlike_limits_are_not_joined():
    figure = plot.limit(templfit.upper_limit(MODEL, data=templfit.asimov(MODEL, {"mu": 0}), points=5))
    assert figure.legends[0].get_texts()[0].get_text() == "Asimov"
    with pytest.raises(templfit.InputError, match="at 1 and 2 differ in cl"):
        plot.limits({1: templfit.upper_limit(MODEL), 2: templfit.upper_limit(MODEL, cl=0.9)})


@pytest.mark.parametrize("quantiles", [(0.16, 0.84), (0.5, 0.84, 0.975)])
def test_only_the_median_is_called_expected(quantiles):
    result = templfit.upper_limit(MODEL, quantiles=quantiles)
    (ax,) = plot.limit(result).axes
    stated = re.findall(r"\((.*) expected", ax.get_title("left") + ax.get_title())
    assert stated == [f"{result.expected[0]:.3g}"] * (0.5 in quantiles)


def test_a_report_refuses_an_unknown_style():
    with pytest.raises(templfit.InputError, match="style"):
        templfit.report.html(templfit.survey(MODEL), style="atlas")


def test_the_floor_of_an_empty_bin_does_not_stretch_the_axis():
    channel = ([9000, 100, 0], sample("s", [5, 5, 0], MU), sample("b", [9000, 100, 2e-5]))
    figure = plot.draw(templfit.yields(model_of(workspace({"sr": channel})), postfit=False))
    assert 1 < figure.axes[0].get_ylim()[0] < 100
