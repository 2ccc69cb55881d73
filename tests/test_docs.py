"""The code in the manual and in the examples runs."""

import doctest
import inspect
import re
import runpy
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import uproot
from scipy import optimize, stats

import templfit
from templfit.cli import run

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_and_its_links_exist(page):
    names = {}
    for language, code in blocks(page):
        if language == "python":
            Path("block.py").write_text(code)
            names = runpy.run_path("block.py", names)
        for line in re.findall(r"(?:^|&& )templfit (.*)", code, re.MULTILINE) if language == "sh" else ():
            assert run(shlex.split(line)) == 0, line
    for target in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text()):
        assert (page.parent / target).exists()


def write_the_config_of_the_manual():
    columns = {
        "mass": np.array([110.0, 150]),
        "weight": np.ones(2),
        "n_leptons": np.ones(2),
        "jet_pt": np.full((2, 1), 50.0),
    }
    for name in ("data", "signal", "background"):
        with uproot.recreate(f"{name}.root") as file:
            file.mktree("events", columns)
    Path("config.toml").write_text(dict(blocks(ROOT / "docs" / "building.md"))["toml"])


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", [name for name in templfit.__all__ if inspect.isfunction(getattr(templfit, name))])
def test_every_function_has_an_example_that_runs(name):
    write_the_config_of_the_manual()
    example = doctest.DocTestParser().get_doctest(
        getattr(templfit, name).__doc__, {"templfit": templfit}, name, None, 0
    )
    outcome = doctest.DocTestRunner().run(example)
    assert outcome.attempted
    assert not outcome.failed


def test_the_config_of_the_manual_builds():
    write_the_config_of_the_manual()
    assert templfit.build("config.toml").model().yields()["search"] == pytest.approx([1.1, 0, 1.1, 0])


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("histograms_to_limit", "Upper limit"),
        ("publish_and_reinterpret", "0 failed"),
        ("unfolding", "strength 10"),
        ("diphoton_bump_hunt", "local significance"),
        ("sin2beta", "Intervals"),
        ("mass_categories", "Intervals"),
        ("angular_fit", "AFB"),
        ("lifetime", "Fit converged"),
        ("diphoton_and_four_leptons", "Significance"),
    ],
)
def test_an_example_runs(name, words, capsys):
    runpy.run_path(f"examples/{name}.py", run_name="__main__")
    assert words in capsys.readouterr().out


def test_the_tau_study_equals_direct_integration():
    example = runpy.run_path("examples/higgs_to_taus.py")
    pulls = np.linspace(-1 / 0.3, 5, 300)
    weights = np.outer(*[stats.norm.pdf(pulls)] * 2)

    def at_most(factor):
        return (
            weights
            * stats.poisson.cdf(45, np.add.outer(45.2 * (1 + 0.3 * pulls).clip(0), 1.6 * factor * (1 + 0.12 * pulls)))
        ).sum()

    limit = templfit.upper_limit(example["model"](1.6), toys=20_000, ensemble="hybrid", test_stat="lep")
    wanted = optimize.brentq(lambda factor: at_most(factor) / at_most(0) - 0.05, 1, 100)
    assert limit.observed == pytest.approx(wanted, abs=3 * limit.observed_error)
