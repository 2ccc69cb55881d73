"""The parameters of counting cards and the edits to them, against the rules that Combine follows."""

import math

import pytest
from cards import HEAD, yields
from scipy import stats

import templfit

INF = math.inf
TWO_CHANNELS = """bin cr sr
observation 50 30
bin     sr  sr  cr  cr
process 0   1   0   1
process sig top sig top
rate    4   20  0   40
"""


@pytest.fixture
def card(write):
    return lambda text, **options: templfit.load(write("card.txt", text), **options)


def range_of_x(workspace):
    """As the reader states it, even if it is only a default."""
    (setting,) = (setting for setting in workspace.parameter_settings if setting.name == "x")
    return setting.bounds[0]


def in_quadrature(*factors):
    return math.exp(math.hypot(*map(math.log, factors)))


@pytest.mark.parametrize(
    ("lines", "start", "usual_range", "limits"),
    [
        ("x lnN - 1.1 -", 0, (-7, 7), (-INF, INF)),
        ("x lnU - 1.1 -", 0, (-1, 1), (-1, 1)),
        ("x unif -1 4 - 0.1 -", 1.5, (-1, 4), (-1, 4)),
        ("x gmM - 0.1 -", 1, (0.5, 1.5), (0, INF)),
        ("x gmM - 0.3 0.3", 1, (0.01, 2.5), (0, INF)),
        ("x gmM - 1 -", 1, (0.01, 6), (0, INF)),
        ("x trG 0.1 0.5 -", 0, (-2, 7), (-2, INF)),
        ("x trG -0.1 -0.5 -", 0, (-7, 2), (-INF, 2)),
        ("x trG 2 -0.25 -", 0, (-0.5, 4), (-0.5, 4)),
        ("x param 2 0.25", 2, (1, 3), (-INF, INF)),
        ("x param 2 -0.25/+0.5", 2, (1, 4), (-INF, INF)),
        ("x param 2 0.25 [-1,5]", 2, (-1, 5), (-1, 5)),
        ("x rateParam sr top 2 [-1, 5]", 2, (-1, 5), (-1, 5)),
        ("x rateParam sr top 2 [2,5]\nx rateParam sr qcd 3 [0,4]", 2, (2, 5), (2, 5)),
        ("x rateParam sr top -2", -2, (None, None), (-INF, INF)),
        ("x extArg 3 [1,3]\nf rateParam sr top @0 x", 3, (1, 3), (1, 3)),
        ("x param 2 0.25 [1,3]\nx lnN - 1.1 -", 2, (1, 3), (1, 3)),
        ("x param -2 0.25 [-3,-1]\nx lnN - 1.1 -", -2, (-3, -1), (-3, -1)),
        ("x param 0.5 1 [0,3]\nx lnN - 1.1 -", 0, (0, 3), (0, 3)),
        ("x lnN 1.1 - -\nx param 0.5 1 [-1,3]\nx lnN - 1.1 -", 0, (-1, 3), (-1, 3)),
        ("x trG - 0.5 -\nx param 0 1 [-1,3]", 0, (-1, 3), (-1, 3)),
        ("x lnN - 1.1 -\nnuisance edit changepdf x unif", 0, (-1, 1), (-1, 1)),
        ("x unif 0 4 - 0.1 -\nnuisance edit changepdf x unif", 2, (0, 4), (0, 4)),
    ],
)
def test_start_and_range(card, lines, start, usual_range, limits):
    workspace = card(HEAD + lines)
    item = workspace.declared.sets["x"]
    assert (item.inits, item.fixed) == ((start,), (False,))
    assert range_of_x(workspace) == pytest.approx(usual_range)
    assert item.limits() == pytest.approx(limits)


@pytest.mark.parametrize(
    ("lines", "log_constraint"),
    [
        ("x lnN - 1.1 -", lambda t: -(t**2) / 2),
        ("x trG - 0.1 -", lambda t: -(t**2) / 2),
        ("x lnU - 1.1 -", lambda t: 0),
        ("x gmN 12 - - 0.5", lambda t: stats.poisson.logpmf(12, t)),
        ("x gmM - 0.25 -", lambda t: stats.gamma.logpdf(t, 16, scale=1 / 16)),
        ("x gmM - 0.3 -", lambda t: stats.gamma.logpdf(t, 11.1111, scale=0.09)),
        ("x param 0.7 0.2", lambda t: stats.norm.logpdf(t, 0.7, 0.2)),
        ("x param 0.7 -0.2/+0.4", lambda t: -(((t - 0.7) / (0.2 if t < 0.7 else 0.4)) ** 2) / 2),
        ("x lnU - 1.1 -\nx param 0.7 0.2", lambda t: stats.norm.logpdf(t, 0.7, 0.2)),
    ],
)
def test_the_constraint(card, lines, log_constraint):
    model = card(HEAD + lines).model()

    def without_counts(value):
        mean = model.yields({"x": value})["sr"][0]
        return model.twice_nll({"x": value}) + 2 * stats.poisson.logpmf(30, mean)

    wanted = -2 * (log_constraint(0.9) - log_constraint(0.4))
    assert without_counts(0.9) - without_counts(0.4) == pytest.approx(wanted, abs=1e-10)


@pytest.mark.parametrize("count", [0, 3, 12, 600])
def test_the_range_of_a_count_ends_at_the_first_step_that_is_unlikely(card, count):
    workspace = card(HEAD + f"x gmN {count} - - {6 / max(count, 1)}")

    def end(step):
        means = ((count + 1) * step**steps for steps in range(1000))
        return next(mean for mean in means if stats.poisson.pmf(count, mean) <= 1e-12)

    assert workspace.declared.sets["x"].inits == (count + 1,)
    assert range_of_x(workspace) == pytest.approx((end(0.8) if count else 0, end(1.2)))


@pytest.mark.parametrize(
    ("lines", "down", "up"),
    [
        ("x lnN - 1.25 -", 0.8, 1.25),
        ("x lnN - 0.800004/1.25 -", 0.8, 1.25),
        ("x lnN - 0.800012/1.25 -", 0.800012, 1.25),
        ("x shape? - 0.800004/1.25 -", 0.800004, 1.25),
        ("x shape? - 1.25 -", 0.8, 1.25),
        ("x shape - 1.25 -\nx lnU 1 - -", 1, 1),
        ("x trG - 0.12345678 -", 1 - 0.123457, 1.123457),
        ("x[nofloat] lnN 0 1.25 -- a remark # and a comment", 0.8, 1.25),
        ("--\n-- -- --\nx lnN - 1.25 -\n#x lnN - 2 -\nalone", 0.8, 1.25),
        ("x lnN - 1.25 -\nx lnN - 1.6 -", 0.5, 2),
        ("x lnN - 1.1 -\nnuisance edit add top sr x lnN 0.7/1.2 overwrite", 0.7, 1.2),
        ("nuisance edit add t.p s.* x lnN 1.25", 0.8, 1.25),
        ("x lnN - 0.9 -\nnuisance edit add top * x lnN 0.8 addq", *(in_quadrature(0.9, 0.8) ** n for n in (1, -1))),
        (
            "x lnN - 1.1 -\nnuisance edit add top * x lnN 0.7/1.2 addq",
            1 / in_quadrature(1.1, 0.7),
            in_quadrature(1.1, 1.2),
        ),
        (
            "x lnN - 0.7/1.2 -\ny lnN - 1.1 -\nnuisance edit merge top * x .*",
            1 / in_quadrature(1.1, 0.7),
            in_quadrature(1.1, 1.2),
        ),
        ("x lnN - 0.8/1.2 -\nnuisance edit add top * x lnN 1/1.1 addq", 0.8, in_quadrature(1.2, 1.1)),
        ("y lnN - 1.25 -\nnuisance edit merge top * x y", 0.8, 1.25),
        ("y lnN - 2 -\nnuisance edit split top * y x z 1.25 1.5", 0.8, 1.25),
        ("y lnN - 2 -\nnuisance edit split top * y z x 1.5 1.25", 0.8, 1.25),
        ("x lnN 2 1.25 -\nnuisance edit drop sig * x\nnuisance edit drop * cr x ifexists", 0.8, 1.25),
        ("x lnN - 1.25 -\nnuisance edit rename top sr x x", 0.8, 1.25),
        ("x lnN - 1.25 -\nnuisance edit changepdf x lnU", 0.8, 1.25),
        ("x lnN - 1.25 -\nnuisance edit changepdf x trG", 1 - 0.223144, 1.223144),
        ("x trG - 0.2 -\nnuisance edit changepdf x lnN", math.exp(-0.2), math.exp(0.2)),
        ("x trG - 0.2 -\nnuisance edit changepdf x unif", 0.8, 1.2),
        ("x lnN - 0.8 -\nnuisance edit flip * * x n2p", 0.8, 1.25),
        ("x lnN - 0.8 -\nnuisance edit flip * * x p2n", 1.25, 0.8),
        ("x lnN - 0.5/1.25 -\nnuisance edit flip * * x n2p p2n", 2, 0.8),
        ("x lnN - 0.5/0.8 -\nnuisance edit flip * * x n2p", 0.5, 0.8),
        ("x lnN - 1/1.25 -\nnuisance edit flip * * x n2p", 1, 0.8),
    ],
)
def test_the_factors_at_one_sigma(card, lines, down, up):
    workspace = card(HEAD + lines)
    found = [yields(workspace, x=pull)[0] for pull in (-1, 1)]
    assert found == pytest.approx([10 + 20 * down, 10 + 20 * up], rel=1e-12)


def test_only_a_rate_without_factors_is_rounded_to_six_digits(card):
    head = HEAD.replace("20  6", "20.123456 6.1234567")
    assert yields(card(head + "x lnN - 1.1 -")) == pytest.approx([4 + 20.123456 + 6.12346], rel=1e-12)


def test_columns_and_observations_go_by_name(card):
    workspace = card(TWO_CHANNELS + "x lnN - - 1.5 -\nk rateParam c* * 2\nall group = x k\nall group += r")
    assert {name: item.data for name, item in workspace.observations.items()} == {"cr": (50,), "sr": (30,)}
    assert {name: list(found) for name, found in workspace.model().yields({"r": 3}).items()} == {"cr": [80], "sr": [32]}
    assert (set(workspace.declared.sets), workspace.groups["all"]) == ({"r", "k"}, ("k", "r"))
    assert [sample.signal for sample in workspace.channels[1].samples] == [True, None]


def test_of_repeated_head_lines_the_last_count(card):
    earlier = "bin old\nobservation 7\nprocess a b c\n"
    workspace = card(earlier + HEAD.replace("observation 30", "Observation 0"))
    assert (workspace.observations["sr"].data, yields(workspace, r=2)[0]) == ((0,), 34)
    assert card(HEAD.replace("bin sr\n", "")).digest() == card(HEAD).digest()


def test_a_column_without_a_rate_stays_for_its_count(card):
    assert yields(card(HEAD.replace("20  6", "20 0") + "x gmN 0 - - 0.5"), x=4) == pytest.approx([26])


def test_a_name_that_starts_with_a_digit_gets_a_prefix(card):
    assert set(card(HEAD + "1a lnN 1.1 - -\na1 lnN 1.1 - -\nidle lnN 1 1 1").declared.sets) == {"r", "theta1a", "a1"}


@pytest.mark.parametrize(
    ("pattern", "frozen"), [(".*", {"k", "e"}), ("[xp]", {"x", "p"}), ("x|k", {"k"}), ("y ifexists", set())]
)
def test_freezing_searches_the_free_parameters_first(card, pattern, frozen):
    lines = "x lnN 1.1 - -\np param 0 1\nk rateParam sr top 1\n"
    lines += "e extArg 1\nc extArg 2 [const]\nf rateParam sr qcd @0*@1 e,c"
    sets = card(HEAD + f"{lines}\nnuisance edit freeze {pattern}").declared.sets
    assert {name for name, item in sets.items() if item.fixed[0]} == {"c", *frozen}


def test_the_mass_is_a_constant_in_formulas(card):
    workspace = card(HEAD + "f rateParam sr top @0/100. MH", mass=125)
    assert (yields(workspace)[0], workspace.declared.sets["MH"].fixed) == (35, (True,))


@pytest.mark.parametrize(
    ("maps", "ranges", "total"),
    [
        ([], {"r": (1, 0, 20)}, 30),
        ([".*/sig:k[2,-1,5]"], {"k": (2, -1, 5)}, 34),
        ([".*/sig:k[1,5]", ".*/top,.*/qcd:k"], {"k": (3, 1, 5)}, 90),
        ([".*:k[2,0,5]", ".*/top:1", "qcd:0"], {"k": (2, 0, 5)}, 40),
        ([".*/sig:a[2,0,5]", ".*/top:f=prod::f(a,b[3])"], {"a": (2, 0, 5)}, 8 + 120 + 6),
        ([".*/sig:a[2,0,5]", ".*/top:f=sum::f(a,b[3])"], {"a": (2, 0, 5)}, 8 + 100 + 6),
        ([".*/sig:a[2,0,5]", '.*/top:f=expr::f("@1-@0",a,b[5])'], {"a": (2, 0, 5)}, 8 + 60 + 6),
    ],
)
def test_the_parameters_of_interest(card, maps, ranges, total):
    workspace = card(HEAD, maps=maps)
    sets = workspace.declared.sets
    assert {name: sets[name].inits + sets[name].low + sets[name].high for name in workspace.pois} == ranges
    assert [sets[name].open_above for name in workspace.pois] == [not maps]
    assert yields(workspace) == pytest.approx([total])


@pytest.mark.parametrize(
    ("accepted", "refused", "words"),
    [
        ("x gmN 12 - - 0.54", "x gmN 12 - - 0.55", "gives 12 x 0.55 events"),
        ("x gmN 100 - 0.209 -", "x gmN 100 - 0.211 -", "gives 100 x 0.211 events"),
        ("x gmN 12 - - 0.5", "x gmN 12 - - 0.5\ny gmN 6 - - 1", "only one gmN"),
        ("x gmN 0 - - 6", "x gmN -1 - - 6", "count of 'x' is negative"),
        ("x gmM - 0.2 0.2", "x gmM - 0.2 0.3", "one relative width"),
        ("x gmM - 1 -", "x gmM - 1.2 -", "one relative width"),
        ("x trG - -0.5 -", "x lnN - -0.5 -", "is negative"),
        ("x lnU - 0.1/2 -", "x lnU - 0/2 -", "must be above 0"),
        ("x param 1 0\nnuisance edit freeze x", "x param 1 0", "must be above 0"),
        ("x param 1 -1/+2", "x param 1 -1/+0", "must be above 0"),
        ("x param 1 -2/+1", "x param 1 -0/+1", "must be above 0"),
        ("x extArg 1e29", "x extArg 1e31", "expected a number"),
        ("nuisance edit merge * * x y ifexists", "nuisance edit merge * * x y z", "takes 4 entries"),
        ("x extArg 10", "x extArg 1_0", "expected a number"),
        ("nuisance edit changepdf x lnU ifexists", "nuisance edit changepdf x lnU lnN", "takes 2 entries"),
        ("x lnN - .5/2 -", "x lnN - .5/2 -\nnuisance edit changepdf x trG", "cannot become a trG"),
        ("x param 1 -1/+1", "x param 1 1/1", "-LOW/.HIGH"),
        ("x rateParam sr top 5 [0,5]", "x rateParam sr top 6 [0,5]", "outside its range"),
        ("x lnN 1 1 1\nx shape - 1 -", "x lnN 2 - -\nx shape - 1 -", "both lnN and shape"),
        (
            "x lnN 2 - -\nnuisance edit rename x y\nx shape - 1 -",
            "x lnN 2 - -\nnuisance edit rename x y\ny shape - 1 -",
            "both lnN and shape",
        ),
        ("x lnN - 1.1 -\nnuisance edit add qcd * x lnN 2", "x lnN - 1.1 -\nnuisance edit add * * x lnN 2", "addq"),
        ("x lnN - 2 -\nnuisance edit add * * x lnN 2 addq", "x lnN - 2 -\nnuisance edit add * * x lnN .5 addq", "sign"),
        ("nuisance edit drop * * x ifexists", "nuisance edit drop * * x", "matches nothing"),
        ("x shape - 1 -\nnuisance edit changepdf x shapeN", "x shape - 1 -\nnuisance edit changepdf x lnN", "become"),
    ],
)
def test_where_a_line_becomes_a_fault(card, accepted, refused, words):
    card(HEAD + accepted)
    with pytest.raises(templfit.InputError, match=words):
        card(HEAD + refused)


def test_kmax_counts_nuisance_and_param_lines(card):
    lines = "x lnN 1.1 - -\np param 0 1\nk rateParam sr top 1\n"
    card(HEAD.replace("kmax *", "kmax 2") + lines)
    card(HEAD.replace("kmax *", "kmax 3") + lines + "nuisance edit freeze k")
    with pytest.raises(templfit.InputError, match="kmax is 3 but the card has 2"):
        card(HEAD.replace("kmax *", "kmax 3") + lines)
