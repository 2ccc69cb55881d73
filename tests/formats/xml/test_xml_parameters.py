"""The parameters and yields of HistFactory XML, against closed forms of what hist2workspace builds."""

import math

import numpy as np
import pytest
from reference import factor
from scipy import stats

import templfit
from templfit.formats.rootfile import RootHistogram, write_histograms

INF = math.inf
CONTENTS = {
    "data": [30, 12],
    "other_data": [5, 6],
    "signal": [2, 4],
    "top": [20, 10],
    "gap": [20, 0],
    "dip": [20, -2],
    "up": [24, 11],
    "down": [18, 1],
    "widths": [0.1, 0.25],
    "some_widths": [0.2, 0],
    "starts": [0.5, 2000],
    "square": [[1, 2, 3], [4, 5, 6]],
}
SIGNAL = np.array(CONTENTS["signal"])
MU = '<NormFactor Name="mu" Val="1" Low="-5" High="10"/>'
OVERALL = '<OverallSys Name="x" Low="0.8" High="1.1"/>'
HISTO = '<HistoSys Name="x" HistoNameLow="down" HistoNameHigh="up"/>'
SHAPE = '<ShapeSys Name="x" HistoName="widths"/>'
STAT = '<StatError Activate="True"/>'


def channel(modifiers="", name="sr", top="top", signal=MU, head='<Data HistoName="data"/>'):
    return f"""<Channel Name="{name}" InputFile="histograms.root">{head}
      <Sample Name="signal" HistoName="signal">{signal}</Sample>
      <Sample Name="top" HistoName="{top}">{modifiers}</Sample></Channel>"""


def term(kind, size=0.5):
    return f'<ConstraintTerm Type="{kind}" RelativeUncertainty="{size}">x</ConstraintTerm>'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The histograms have Poisson errors."""
    folder = tmp_path_factory.mktemp("xml")
    histograms = {}
    for name, listed in CONTENTS.items():
        values = np.array(listed, float)
        histograms[name] = RootHistogram(values, np.abs(values), [np.arange(size + 1.0) for size in values.shape])
    write_histograms(folder / "histograms.root", histograms)
    write_histograms(folder / "other.root", {"up": histograms["gap"]})
    return folder


@pytest.fixture
def load(folder):
    def loaded(*channels, inside="", lumi="", functions="", poi="mu"):
        for position, text in enumerate(channels):
            (folder / f"{position}.xml").write_text(text)
        inputs = "".join(f"<Input>{position}.xml</Input>" for position in range(len(channels)))
        measurement = f'<Measurement Name="m" {lumi}><POI>{poi}</POI>{inside}</Measurement>'
        (folder / "top.xml").write_text(f"<Combination>{inputs}{functions}{measurement}</Combination>")
        return templfit.load(folder / "top.xml")

    return loaded


def top_yields(workspace, values):
    return workspace.model().yields(values)["sr"] - SIGNAL


@pytest.mark.parametrize(
    ("modifiers", "inside", "name", "starts", "lows", "highs", "limits"),
    [
        ("", "", "mu", [1], [-5], [10], (-5, 10)),
        (OVERALL, "", "x", [0], [-5], [5], (-INF, INF)),
        (HISTO, term("Uniform"), "x", [0], [-5], [5], (-5, 5)),
        (OVERALL, term("Gamma"), "beta_x", [1], [0], [10], (0, INF)),
        (SHAPE, "", "x", [1, 1], [0, 0], [1.5, 2.25], (0, INF)),
        (SHAPE.replace("widths", "some_widths"), "", "x", [1, 1], [0, 0], [2, 10], (0, INF)),
        (STAT, "", "staterror_sr", [1, 1], [0, 0], [1 + 5 / 20**0.5, 1 + 5 / 10**0.5], (0, INF)),
        ('<ShapeFactor Name="x"/>', "", "x", [1, 1], [0, 0], [1000, 1000], (0, INF)),
        ('<ShapeFactor Name="x" HistoName="starts"/>', "", "x", [0.5, 2000], [0, 0], [1000, 2000], (0, INF)),
        (OVERALL, '<ParamSetting Val="0.5">alpha_x</ParamSetting>', "x", [0.5], [-5], [5], (-INF, INF)),
        (OVERALL, '<ParamSetting Val="0.5">unknown x</ParamSetting>', "x", [0.5], [-5], [5], (-INF, INF)),
        (SHAPE, '<ParamSetting Val="1.2">gamma_x_bin_1</ParamSetting>', "x", [1, 1.2], [0, 0], [1.5, 2.25], (0, INF)),
    ],
)
def test_start_and_range(load, modifiers, inside, name, starts, lows, highs, limits):
    item = load(channel(modifiers), inside=inside).declared.sets[name]
    assert item.inits + item.low + item.high == pytest.approx(starts + lows + highs)
    assert item.limits() == limits


@pytest.mark.parametrize(
    ("written", "value", "sigma"),
    [("", 1, 0.1), ('Lumi="3" LumiRelErr="0.5"', 3, 1.5), ('Lumi="3" LumiRelErr="0"', 3, 0)],
)
def test_the_luminosity(load, written, value, sigma):
    workspace = load(channel(), lumi=written)
    lumi = workspace.declared.sets["lumi"]
    assert lumi.inits + lumi.high == (value, 10 * value)
    if sigma:
        assert lumi.auxdata + lumi.sigmas == (value, sigma)
    assert (lumi.fixed, lumi.limits()) == ((sigma == 0,), (0, INF))
    assert workspace.model().yields()["sr"] == pytest.approx([22 * value, 14 * value])


@pytest.mark.parametrize(
    ("modifiers", "top", "inside", "fixed"),
    [
        ('<NormFactor Name="x" Val="1" Low="0" High="2" Const="True"/>', "top", "", {"x"}),
        ('<ShapeFactor Name="x" Const="true"/>', "top", "", {"x[0]", "x[1]"}),
        ('<ShapeFactor Name="x"/>' + STAT.replace("True", "False"), "gap", "", set()),
        (SHAPE.replace("widths", "some_widths"), "top", "", {"x[1]"}),
        (SHAPE, "gap", "", set()),
        (STAT, "gap", "", {"staterror_sr[1]"}),
        (SHAPE, "top", '<ParamSetting Const="True">Lumi gamma_x_bin_0</ParamSetting>', {"lumi", "x[0]"}),
        (OVERALL, "top", '<ParamSetting Const="False">alpha_x</ParamSetting>', set()),
    ],
)
def test_what_is_fixed(load, modifiers, top, inside, fixed):
    components = load(channel(modifiers, top=top), inside=inside).declared.components
    assert {label for label, (item, position) in components.items() if item.fixed[position]} == fixed


def poisson_gamma(width):
    return lambda t: (math.log(t) - t) / width**2


def gaussian_gamma(width):
    return lambda t: stats.norm.logpdf(t, 1, width)


@pytest.mark.parametrize(
    ("text", "inside", "label", "log_constraint"),
    [
        (channel(OVERALL), "", "x", stats.norm.logpdf),
        (channel(OVERALL), term("Gaussian"), "x", stats.norm.logpdf),
        (channel(OVERALL), term("LogNormal"), "x", stats.norm.logpdf),
        (channel(OVERALL), term("Uniform"), "x", stats.norm(0, 100).logpdf),
        (channel(OVERALL), term("Gamma"), "beta_x", stats.gamma(5, scale=0.25).logpdf),
        (channel(SHAPE), "", "x[1]", gaussian_gamma(0.25)),
        (channel(SHAPE, top="gap"), "", "x[1]", gaussian_gamma(0.25)),
        (channel(SHAPE, top="dip"), "", "x[1]", gaussian_gamma(0.25)),
        (channel(SHAPE, signal=MU + SHAPE), "", "x[1]", gaussian_gamma(0.25)),
        (channel(SHAPE.replace("/>", ' ConstraintType="Pois"/>')), "", "x[1]", poisson_gamma(0.25)),
        (channel(STAT), "", "staterror_sr[1]", poisson_gamma(10**-0.5)),
        (channel(STAT, signal=MU + STAT), "", "staterror_sr[1]", poisson_gamma(14**-0.5)),
        (channel(STAT.replace("/>", ' HistoName="widths"/>')), "", "staterror_sr[1]", poisson_gamma(0.25)),
    ],
    ids=range(13),
)
def test_the_constraint(load, text, inside, label, log_constraint):
    model = load(text, inside=inside).model()

    def without_counts(value):
        means = model.yields({label: value})["sr"]
        return model.twice_nll({label: value}) + 2 * stats.poisson.logpmf(CONTENTS["data"], means).sum()

    wanted = -2 * (log_constraint(1.3) - log_constraint(0.8))
    assert without_counts(1.3) - without_counts(0.8) == pytest.approx(wanted, abs=1e-10)


@pytest.mark.parametrize(
    ("modifiers", "inside", "values", "wanted"),
    [
        (OVERALL, "", {"x": -1}, [16, 8]),
        (OVERALL * 2, "", {"x": 1}, [24.2, 12.1]),
        (HISTO, "", {"x": 1}, [24, 11]),
        (HISTO, "", {"x": -2}, [16, 0]),
        (HISTO.replace("/>", ' HistoFileHigh="other.root"/>'), "", {"x": 1}, [20, 0]),
        (HISTO + OVERALL, term("NoConstraint"), {"x": 1}, [24, 11]),
        (HISTO + OVERALL, term("Gamma"), {"x": 1, "beta_x": 0.5}, [24 * 0.8, 11 * 0.8]),
        (OVERALL, term("LogNormal"), {"x": 2}, np.multiply([20, 10], factor("polyexp", 1.1, 0.8, (1.5**2 - 1) / 0.5))),
        ('<NormFactor Name="k" Val="3" Low="0" High="5"/>' * 2, "", {}, [180, 90]),
        (OVERALL + '<NormFactor Name="x" Val="3" Low="0" High="5"/>', "", {"x": 1}, [66, 33]),
        (SHAPE, "", {"x[1]": 1.5}, [20, 15]),
    ],
)
def test_yields(load, modifiers, inside, values, wanted):
    assert top_yields(load(channel(modifiers), inside=inside), values) == pytest.approx(wanted)


def test_a_negative_bin_is_kept_without_a_histosys(load):
    assert top_yields(load(channel(OVERALL, top="dip")), {}) == pytest.approx([20, -2])


def test_a_normfactor_named_lumi_acts_beside_the_luminosity(load):
    workspace = load(channel('<NormFactor Name="Lumi" Val="1" Low="0" High="5"/>'), lumi='Lumi="3"')
    assert workspace.model().yields()["sr"] == pytest.approx([6 + 180, 12 + 90])


def test_a_function_takes_roots_names_and_sets_the_ranges_of_its_dependents(load):
    dependents = "k[1,5],c[10],alpha_x,gamma_g_bin_1,mu[1,0,4]"
    function = f'<Function Name="f" Expression="k+c*alpha_x+gamma_g_bin_1" Dependents="{dependents}"/>'
    modifiers = '<NormFactor Name="f" Val="1" Low="0" High="2"/><ShapeFactor Name="g"/>' + OVERALL
    workspace = load(channel(modifiers), functions=function, poi="mu alpha_x")
    sets = workspace.declared.sets
    assert [sets[name].limits() for name in ("k", "c", "mu")] == [(1, 5), (10, 10), (0, 4)]
    assert workspace.pois == ("mu", "x")
    assert top_yields(workspace, {"x": 1, "g[1]": 2}) == pytest.approx(np.array([20, 20]) * 1.1 * (3 + 10 + 2))


def test_the_alphabetically_first_channel_defines_a_parameter(load):
    workspace = load(channel(name="sr"), channel(name="cr", signal=MU.replace('Val="1"', 'Val="2"')))
    assert workspace.declared.sets["mu"].inits == (2,)


@pytest.mark.parametrize(
    ("second", "counts"), [('<Data HistoName="data"/>', (30, 12)), ('<Data Name="b" HistoName="data"/>', (5, 6))]
)
def test_data_with_a_name_are_additional(load, second, counts):
    workspace = load(channel(head=f'<Data Name="a" HistoName="other_data"/>{second}'))
    assert workspace.observations["sr"].data == counts


def test_the_last_axis_runs_fastest(load):
    text = channel('<ShapeFactor Name="g"/>', top="square", head='<Data HistoName="square"/>')
    setting = '<ParamSetting Val="3">gamma_g_bin_1_0</ParamSetting>'
    workspace = load(text.replace('HistoName="signal"', 'HistoName="square"'), inside=setting)
    assert [axis.edges for axis in workspace.channels[0].axes] == [(0, 1, 2), (0, 1, 2, 3)]
    assert workspace.model().yields({"mu": 0})["sr"].ravel() == pytest.approx([1, 2, 3, 12, 5, 6])


def test_a_shapesys_and_a_shapefactor_of_one_name_are_refused(load):
    with pytest.raises(templfit.InputError, match=r"one name cannot be a shapefactor .* and a shapesys"):
        load(channel(SHAPE, signal=MU + '<ShapeFactor Name="x"/>'))


def test_written_xml_has_the_same_likelihood(load, tmp_path):
    settings = '<ParamSetting Val="0.5">alpha_x</ParamSetting><ParamSetting Const="True">gamma_g_bin_1</ParamSetting>'
    modifiers = OVERALL + HISTO + STAT + SHAPE.replace('"x"', '"g"')
    workspace = load(channel(modifiers), inside=settings, lumi='Lumi="2"', poi="mu gamma_g_bin_0")
    templfit.convert(workspace, tmp_path / "again.xml", to="xml")
    again = templfit.load(tmp_path / "again.xml")
    assert (again.pois, again.declared.sets["g"].fixed) == (("mu", "g[0]"), (False, True))
    for point in ({}, {"x": -0.7, "lumi": 1.8, "g[0]": 1.1, "staterror_sr[1]": 0.8}):
        assert again.model().twice_nll(point) == pytest.approx(workspace.model().twice_nll(point))
