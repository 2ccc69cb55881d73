"""Writes the workspaces of this folder, and ROOT's values of -2 ln L for them: run it with PyROOT."""

import contextlib
import json
import tempfile
from pathlib import Path

import numpy as np
import ROOT

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parents[4] / "examples"
LZMA = 209
EVENTS = 25
POINTS = 3
LEGACY = "legacy"  # the backend for where the default one fails, or disagrees with ROOT's own getVal

ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.ERROR)
ROOT.RooRandom.randomGenerator().SetSeed(1)
INTEGRATOR = ROOT.RooAbsReal.defaultIntegratorConfig()
INTEGRATOR.setEpsAbs(1e-11)
INTEGRATOR.setEpsRel(1e-11)
INTEGRATOR.method1D().setLabel("RooAdaptiveGaussKronrodIntegrator1D")
INTEGRATOR.getConfigSection("RooAdaptiveGaussKronrodIntegrator1D").setRealValue("maxSeg", 5000)
GENERATOR = np.random.default_rng(1)


class Collection:
    """Pdfs in one workspace that share the observables and the parameters a to d, which lie between 1 and 2."""

    def __init__(self, name):
        self.name = name
        self.w = ROOT.RooWorkspace("w")
        self.cases = {}
        self.make("x[0.5,9.5]", "y[1,3]", "tag[B0=1,B0bar=-1]", "mixed[yes=-1,no=1]")
        self.make("a[1.3,1,2]", "b[1.4,1,2]", "c[1.6,1,2]", "d[1.7,1,2]")
        self.make("prod::mean(a,3)", "expr::f('c/4',c)", "expr::g('d/5',d)", "expr::slope('-d/5',d)", "prod::n(c,10)")
        self.make("Gaussian::peak(x,mean,b)", "Exponential::fall(x,slope)", "Uniform::flat(x)")
        self["x"].setRange("core", 2, 6)
        self["x"].setRange("wide", 0, 12)
        self.events("x", ["x"])
        self.events("xy", ["x", "y"])

    def __getitem__(self, name):
        return self.w[name]

    def all(self, *names):
        return [self[name] for name in names]

    def make(self, *texts):
        for text in texts:
            made = self.w.factory(text)
            assert made, text
        return made

    def add(self, item):
        self.w.Import(item, Silence=True, RecycleConflictNodes=True)
        return self[item.GetName()]

    def events(self, name, columns, weights=None):
        variables = self.all(*columns)
        data = ROOT.RooDataSet(f"of_{name}", "", set(variables), **({"WeightVar": "weight"} if weights else {}))
        for row in range(len(weights) if weights else EVENTS):
            for variable in variables:
                variable.randomize()
            data.add(set(variables), weights[row] if weights else 1)
        self.w.Import(data)

    def histogram(self, name, contents=None, **edges):
        copies = [self[axis].Clone() for axis in edges]
        for copy, along in zip(copies, edges.values(), strict=True):
            if along:
                copy.setBinning(ROOT.RooBinning(len(along) - 1, np.array(along, float)))
        histogram = ROOT.RooDataHist(name, "", ROOT.RooArgSet(*copies))
        for position in range(histogram.numEntries()):
            content = float(GENERATOR.integers(5, 12) if contents is None else contents[position])
            histogram.set(position, content, content**0.5)
        ROOT.SetOwnership(histogram, False)  # A pdf only points to it.
        return histogram

    def case(self, pdf, data="x", conditional=(), measured=(), external=(), backend="cpu", like=None, **notes):
        """With a ModelConfig of the pdf's name. Where ROOT only approximates it, the numbers are those of ``like``."""
        pdf = self.make(pdf) if isinstance(pdf, str) else self.add(pdf)
        config = ROOT.RooStats.ModelConfig(f"with_{pdf.GetName()}", self.w)
        config.SetPdf(pdf.GetName())
        options = {"EvalBackend": backend}
        for names, setter, option in (
            (conditional, config.SetConditionalObservables, "ConditionalObservables"),
            (measured, config.SetGlobalObservables, "GlobalObservables"),
            (external, config.SetExternalConstraints, "ExternalConstraints"),
        ):
            if names:
                options[option] = ROOT.RooArgSet(*self.all(*names))
                setter(options[option])
        self.w.Import(config)
        self.cases[pdf.GetName()] = (self.make(like) if like else pdf, f"of_{data}", options, notes)

    def save(self):
        file = ROOT.TFile(str(HERE / f"{self.name}.root"), "RECREATE", "", LZMA)
        self.w.Write()
        file.Close()
        return {name: self.values(*case) for name, case in self.cases.items()}

    def values(self, pdf, data, options, notes):
        likelihood = pdf.createNLL(self[data], **options)
        parameters = [item for item in self.all(*"abcd") if likelihood.dependsOn(item)]
        points = []
        values = []
        for _ in range(POINTS):
            points.append({item.GetName(): round(GENERATOR.uniform(1.1, 1.9), 2) for item in parameters})
            for item in parameters:
                item.setVal(points[-1][item.GetName()])
            values.append(2 * likelihood.getVal())
        rises = [round(value - values[0], 9) for value in values]
        return {"file": f"{self.name}.root", "data": data, "points": points, "rises": rises, **notes}


def shapes():
    w = Collection("shapes")
    for text in (
        "Gaussian::gaussian(x,mean,b)",
        "BifurGauss::bifurcated(x,mean,b,c)",
        "BreitWigner::breit_wigner(x,mean,b)",
        "Voigtian::voigtian(x,mean,b,c)",
        "Landau::landau(x,a,b)",
        "CBShape::cb_shape(x,mean,b,c,d)",
        "Novosibirsk::novosibirsk(x,mean,prod::twice(b,2),expr::tail('c/20',c))",
        "ArgusBG::argus(x,expr::end('9+a',a),slope,f)",
        "Gamma::gamma(x,mean,b,g)",
        "Lognormal::lognormal(x,mean,twice)",
        "Polynomial::from_constant(x,{a,f},0)",
        "Chebychev::chebychev(x,{f,slope})",
        "Bernstein::bernstein(x,{1,a,f})",
        "Johnson::johnson(x,mean,b,f,d)",
        "EXPR::generic('x^a * TMath::Exp(-@0/b) + (x > 4 ? f : 0.1)',x,a,b,f)",
    ):
        w.case(text)
    w.case("Polynomial::polynomial(x,{a,f},2)", backend=LEGACY)
    x, mean, a, b, c, d, f, slope = w.all("x", "mean", *"abcd", "f", "slope")
    w.case(ROOT.RooExponential("negated", "", x, f, True))
    w.case(ROOT.RooLognormal("standard_lognormal", "", x, a, b, True))
    w.case(ROOT.RooCrystalBall("two_tails", "", x, mean, b, c, a, d, f, mean))
    w.case(ROOT.RooCrystalBall("equal_tails", "", x, mean, b, c, d, True))
    w.case(ROOT.RooCrystalBall("high_tail", "", x, mean, b, slope, d))
    w.add(ROOT.RooJohnson("cut_johnson", "", x, mean, b, f, d, 3.0)).forceNumInt()  # Its closed form has no threshold.
    w.case("SUM::threshold(f*cut_johnson,flat)")
    for series in (
        ROOT.RooChebychev("wide_chebychev", "", x, [f, slope]),
        ROOT.RooBernstein("wide_bernstein", "", x, [a, b, f]),
    ):
        series.selectNormalizationRange("wide", True)
        w.case(series)
    w.add(ROOT.RooKeysPdf("keys", "", x, w["of_x"], ROOT.RooKeysPdf.MirrorLeft))
    w.case("SUM::kernels(f*keys,fall)")

    w.events("tagged", ["x", "y", "tag", "mixed"])
    w.make("GaussModel::smear(x,a,f,b,c)", "TruthModel::sharp(x)", "GaussModel::per_event(x,g,f,1,y)")
    w.make("AddModel::double({smear,sharp},{g})", "AddModel::with_outliers({per_event,smear},{g})")
    w.case("Decay::decay(x,d,smear,SingleSided)")
    w.case("Decay::sharp_decay(x,d,sharp,SingleSided)")
    w.case("Decay::flipped(x,d,GaussModel::late(x,expr::lateness('6+a',a),b),Flipped)")
    w.case("Decay::double_decay(x,d,double,DoubleSided)")
    w.case("Decay::outliers(x,d,with_outliers,SingleSided)", "xy", conditional=["y"], backend=LEGACY)
    w.case("BMixDecay::mixing(x,mixed,tag,d,a,expr::w('c/9',c),0.02,double,DoubleSided)", "tagged")
    w.case("BCPGenDecay::cp(x,tag,d,a,w,f,slope,0.03,0.05,smear,DoubleSided)", "tagged", backend=LEGACY)
    w["cp"].forceNumInt()  # Its closed form for the sum over tags ignores mu.
    w.case("BDecay::general(x,d,w,1,g,f,slope,a,smear,DoubleSided)")
    w.case("GaussModel::model_alone(x,a,b,d,c)")
    w.case("AddModel::models_alone({model_alone,smear},{g})")
    w.case("Efficiency::efficiency(expr::turn_on('x/(x+mean)',x,mean),tag,'B0')", "tagged", conditional=["x"])
    return w.save()


def compositions():
    w = Collection("compositions")
    x, y, a, f, g, n, peak, fall = w.all("x", "y", "a", "f", "g", "n", "peak", "fall")
    w.make("ExtendPdf::many(peak,n)", "prod::m(d,7)", "ExtendPdf::more(fall,m)", "Exponential::along_y(y,slope)")
    w.make("Gaussian::moving(x,expr::place('a*y',a,y),b)")
    for text in (
        "SUM::fractions(f*peak,g*fall,flat)",
        "RSUM::recursive(f*peak,g*fall,flat)",
        "SUM::yields(n*peak,m*fall)",
        "AddPdf::own_yields({many,more})",
        "PROD::acceptance(peak,fall)",
        "EffProd::with_efficiency(many,expr::turn_on('x/(x+d)',x,d))",
        "WrapperPdf::wrapped(turn_on)",
    ):
        w.case(text)
    w.case("ExtendPdf::pdf_as_function(peak,prod::rate(n,Exponential::factor(a,g)))", backend=LEGACY)
    w.case(ROOT.RooExtendPdf("in_range", "", peak, n, "core"))
    for name, coefficients in (("yields_in_range", [n, w["m"]]), ("fractions_in_range", [f])):
        total = ROOT.RooAddPdf(name, "", [peak, fall], coefficients)
        total.fixCoefNormalization({x})
        total.fixCoefRange("core")
        w.case(total, backend=LEGACY)
    w.case("PROD::plane(many,along_y)", "xy")
    w.case("PROD::conditional(moving|y,along_y)", "xy")
    w.case(ROOT.RooProdPdf("described", "", {w["along_y"]}, Conditional=({w["moving"]}, {x})), "xy")
    w.case("SUM::partly_flat(f*conditional,fall)", "xy")
    w.case("SUM::given_y(f*moving,fall)", "xy", conditional=["y"])
    w.case("Uniform::square({x,y})", "xy")
    covariance = ROOT.TMatrixDSym(2, np.array([4, 0.3, 0.3, 0.5]))
    w.case(ROOT.RooMultiVarGaussian("bell", "", [x, y], w.all("mean", "b"), covariance), "xy", backend=LEGACY)
    w["bell"].forceNumInt()  # Its closed form ignores the ranges.

    w.make("BreitWigner::line(x,mean,b)", "Gaussian::kernel(x,g,f)")
    convolved = ROOT.RooFFTConvPdf("convolution", "", x, w["line"], w["kernel"])
    convolved.setBufferFraction(1)
    w.case(convolved, like="Voigtian::exact(x,sum::moved(mean,g),b,f)")
    w.make("Gaussian::first(x,4,0.7)", "Gaussian::second(x,5,0.8)", "Gaussian::third(x,5.5,0.6)")
    for setting in ("Linear", "NonLinear"):
        references = ROOT.TVectorD(3, np.array([1.0, 1.6, 2.0]))
        pdfs = w.all("first", "second", "third")
        w.add(ROOT.RooMomentMorph(setting, "", a, [x], pdfs, references, getattr(ROOT.RooMomentMorph, setting)))
        w.case(f"SUM::moments_{setting}(g*{setting},fall)", backend=LEGACY)
    w.make("Gaussian::left(x,4.5,0.5)", "Gaussian::right(x,5.5,0.6)")
    w.make("Gaussian::between(x,expr::centre('5.5-f',f),expr::spread('0.6-f/10',f))")
    w.add(ROOT.RooIntegralMorph("quantiles", "", w["left"], w["right"], x, f))
    w.case("SUM::integral_morph(g*quantiles,fall)", like="SUM::exact_morph(g*between,fall)")

    w.make("prod::scaled(x,a)", "PolyVar::parabola(x,{a,f},1)", "LinearVar::linear(x,f,b)")
    w.add(ROOT.RooRatio("ratio", "", w["linear"], w["parabola"]))
    w.add(ROOT.RooRealSumFunc("weighted", "", w.all("ratio", "scaled"), [g]))
    w.case("EXPR::functions('@0+@1',weighted,sum::both(a,linear))", backend=LEGACY)
    w.make("Polynomial::square_law(x,{g},2)", "Chebychev::waves(x,{f,g})", "Johnson::skew(x,mean,b,f,d)")
    w.case(
        ROOT.RooRealSumPdf("density", "", w.all("ratio", "peak", "skew"), w.all("a", "c", "n"), True), backend=LEGACY
    )
    w.case(ROOT.RooRealSumPdf("no_yield", "", w.all("square_law", "waves"), [f], True), backend=LEGACY)
    w.add(peak.createIntegral({x}, NormSet={x}, Range="core").Clone("share"))
    w.add(w.make("expr::bump('exp(-x/a)',x,a)").createIntegral(ROOT.RooArgSet(x)).Clone("area"))
    w.case("ExtendPdf::integrals(fall,prod::by_integrals(share,area))")
    function = ROOT.TF1("tf1", "[height] + exp(-x/[length]) + [fixed] * x", 0, 10)
    function.SetParameter("fixed", 0.02)
    w.add(ROOT.RooTFnBinding("bound", "", function, [x], [g, a, w["b"]]))
    w.case("WrapperPdf::binding(bound)")

    w.events("weights", ["x"], GENERATOR.normal(1, 0.7, EVENTS).tolist())
    w.case("SUM::with_weights(n*peak,m*fall)", "weights")
    w.events("tagged", ["x", "tag", "mixed"])
    w.case("EXPR::state('1 + f*x*(tag==tag::B0)',x,f,tag)", "tagged", backend=LEGACY)
    choice = ROOT.RooCategory("choice", "")
    envelope = ROOT.RooMultiPdf("envelope", "", choice, [fall, peak])
    choice.setIndex(1)
    w.case(envelope)
    w["tag"].setLabel("B0bar")
    w.case("Exponential::constant_state(x,prod::signed(g,tag))")
    w.case("SIMUL::joint(tag,B0=many,B0bar=yields)", "tagged")
    both = w.add(ROOT.RooSuperCategory("pair", "", {w["tag"], w["mixed"]}))
    pdfs = dict(zip([str(state.first) for state in both], w.all("peak", "fall", "fractions", "line"), strict=True))
    w.case(ROOT.RooSimultaneous("by_two", "", pdfs, both), "tagged")
    with_column = w["of_tagged"].Clone("of_pairs")
    with_column.addColumn(both)
    w.w.Import(with_column)
    w.case(ROOT.RooSimultaneous("by_pairs", "", pdfs, both), "pairs")
    return w.save()


def histograms():
    w = Collection("histograms")
    x, y, a, b, c, d, f, tag = w.all("x", "y", *"abcd", "f", "tag")
    even = [0.5, 2.75, 5, 7.25, 9.5]
    uneven = [0.5, 2, 3, 7, 9.5]
    tables = {"even": w.histogram("even", x=even), "uneven": w.histogram("uneven", x=uneven)}
    plane = w.histogram("plane", x=even, y=[1, 1.5, 2, 2.5, 3])
    w.w.Import(w.histogram("of_bins", x=uneven))
    w.w.Import(w.histogram("of_plane", y=[1, 2, 3], x=even))
    w.w.Import(w.histogram("of_tagged_bins", tag=None, x=uneven))
    w.events("tagged", ["x", "tag"])

    for name, histogram, order in (("steps", "uneven", 0), ("lines", "even", 1)):
        w.add(ROOT.RooHistPdf(name, "", {x}, tables[histogram], order))
        w.case(f"SUM::of_{name}(f*{name},peak)")
    w.add(ROOT.RooHistPdf("shifted", "", [w.make("expr::moved('x-g',x,g)")], [x], tables["even"], 1))
    w.case("SUM::of_shifted(f*shifted,peak)")
    for order in (1, 2, 3):
        w.add(ROOT.RooHistFunc(f"curve{order}", "", {x}, tables["uneven"], order))
        w.case(f"EXPR::order{order}('curve{order} + a*x',curve{order},a,x)", backend=LEGACY)
    w.add(ROOT.RooHistPdf("tiles", "", {x, y}, plane))
    w.case("SUM::of_tiles(f*tiles,peak)", "xy")
    w.case("SUM::of_slices(f*tiles,peak)", "xy", conditional=["y"])
    factors = {"x": [5, 9, 7, 6], "y": [2, 3, 5, 4]}
    axes = {"x": even, "y": [1, 1.5, 2, 2.5, 3]}
    for axis, contents in factors.items():
        w.add(ROOT.RooHistFunc(f"only_{axis}", "", {w[axis]}, w.histogram(axis * 2, contents, **{axis: axes[axis]}), 2))
    w.add(ROOT.RooHistFunc("surface", "", [x, y], w.histogram("grid", np.outer(*factors.values()).ravel(), **axes), 2))
    product = "EXPR::of_factors('only_x*only_y + a*x',only_x,only_y,a,x)"  # ROOT's interpolation in y is faulty.
    w.case("EXPR::of_surface('surface + a*x',surface,a,x)", "xy", conditional=["y"], backend=LEGACY, like=product)
    w.add(ROOT.RooHistPdf("by_tag", "", {x, tag}, w.histogram("tags", x=uneven, tag=None)))
    w.case("SUM::of_tags(f*by_tag,peak)", backend=LEGACY)

    w.case("SUM::at_centres(n*peak,prod::m(d,7)*fall)", "bins")
    w.case("SUM::without_yield(f*peak,steps)", "bins")
    w.case("PROD::centres_of_plane(peak,Exponential::along_y(y,slope))", "plane")
    w.case("Gaussian::projected(x,mean,b)", "plane")
    w.case("SIMUL::joint_bins(tag,B0=at_centres,B0bar=ExtendPdf::many(peak,n))", "tagged_bins")
    x.setBinning(ROOT.RooBinning(4, np.array(uneven)))
    w.case(ROOT.RooBinSamplingPdf("sampled", "", x, w["at_centres"], 1e-10), "bins")

    nominal, low, high = (
        w.add(ROOT.RooHistFunc(name, "", {x}, w.histogram(f"{name}s", x=uneven))) for name in ("nominal", "low", "high")
    )
    pulls = [w.make(f"expr::pull_{name}('4*({name}-1.5)',{name})") for name in "ab"]
    gammas = w.add(ROOT.ParamHistFunc("gammas", "", [x], [c, d, c, f]))
    width = w.add(ROOT.RooBinWidthFunction("width", "", nominal, True))
    for code in range(7):
        morphed = ROOT.PiecewiseInterpolation(f"morphed{code}", "", nominal, [low, high], [high, nominal], pulls)
        morphed.setAllInterpCodes(code)
        scale = ROOT.RooStats.HistFactory.FlexibleInterpVar(f"scale{code}", "", pulls, 1.1, [0.8, 1.2], [1.3, 1.0])
        scale.setAllInterpCodes(min(code, 5))
        w.add(ROOT.RooProduct(f"sample{code}", "", [morphed, gammas, width]))
        root = w.make(f"expr::root{code}('sqrt(1+@0^2)',sample{code})")  # which no reader of HistFactory takes
        w.case(ROOT.RooRealSumPdf(f"code{code}", "", [root, low], [scale, a], True), "bins")
    w.case(ROOT.RooRealSumPdf("templates_of_events", "", [w["sample4"], low], [b, a], True))
    w.case(ROOT.RooRealSumPdf("templates_without_yield", "", [w["sample4"], low], [f]), "bins")
    counted = ROOT.RooRealSumPdf("poisson_bins", "", [w["curve1"], low], [b, a], True)
    counted.setAttribute("BinnedLikelihood")
    w.case(counted, "bins")
    return w.save()


def constraints():
    w = Collection("constraints")
    w.make("a0[1.2,-10,10]", "b0[1.5,0.01,100]", "count0[14,0,500]", "few0[14,10,17]", "open0[2.1]", "k0[9,1,60]")
    for name in ("a0", "b0", "count0", "few0", "open0", "k0"):
        w[name].setConstant()
    w.make("prod::ab(a,b)", "prod::tau_b(b,9)", "prod::tau_ab(ab,6)")
    covariance = ROOT.TMatrixDSym(2, np.array([0.04, 0.01, 0.01, 0.09]))
    w.add(ROOT.RooMultiVarGaussian("joint", "", w.all("a0", "b0"), w.all("a", "b"), covariance))
    w.add(ROOT.RooMultiVarGaussian("of_products", "", w.all("a0", "open0"), w.all("a", "ab"), covariance))
    for name, pdf, measured in (
        ("plain", "Gaussian::normal(a0,a,0.2)", ["a0"]),
        ("no_globals", "Gaussian::prior(a,1.2,0.2)", []),
        ("twice", "normal,Gaussian::again(open0,a,0.3)", ["a0", "open0"]),
        ("split", "BifurGauss::uneven(a,a0,0.2,0.3)", ["a0"]),
        ("log_normal", "Lognormal::logarithm(b0,b,1.3)", ["b0"]),
        ("gamma_prior", "Gamma::skewed(b,9,0.2,0)", []),
        ("gamma_measured", "Gamma::of_count(b,k0,0.2,0)", ["k0"]),
        ("poisson_of_one", "Poisson::counted(count0,tau_b)", ["count0"]),
        ("cut_poisson", "Poisson::cut(few0,tau_b)", ["few0"]),
        ("poisson_of_two", "Poisson::of_two(count0,tau_ab)", ["count0"]),
        ("gaussian_of_two", "Gaussian::product(a0,ab,0.4)", ["a0"]),
        ("open_gaussian_of_two", "Gaussian::open_product(ab,open0,0.4)", []),
        ("difference", "Gaussian::close(a,b,0.4)", []),
        ("free_width", "Gaussian::unsure(a0,a,f)", ["a0"]),
        ("any_shape", "EXPR::laplace('exp(-abs(a0-a)/0.3)',a0,a)", ["a0"]),
        ("multivariate", "joint", []),
        ("multivariate_of_products", "of_products", []),
    ):
        w.case(f"PROD::{name}(peak,{pdf})", measured=measured)
    w.case("Gaussian::external(x,mean,b)", measured=["a0"], external=["normal"])
    w.events("tagged", ["x", "tag"])
    w.case("SIMUL::shared(tag,B0=plain,B0bar=PROD::other(fall,normal))", "tagged", measured=["a0"])
    w.case("SUM::inside_a_sum(f*plain,fall)", measured=["a0"])

    w.make("on[21,0,500]", "off[12,0,500]", "narrow[12,8,15]", "b_seen[1.3,-10,10]")
    row = ROOT.RooDataSet("of_counts", "", set(w.all("on", "off", "narrow", "b_seen")))
    row.add(set(w.all("on", "off", "narrow", "b_seen")))
    w.w.Import(row)
    w.case("PROD::on_off(Poisson::signal(on,sum::total(n,b)),Poisson::control(off,tau_b))", "counts")
    w.case("PROD::with_gaussian(signal,Gaussian::seen(b_seen,b,0.2))", "counts")
    w.case("Poisson::narrow_count(narrow,tau_b)", "counts")
    return w.save()


def refused():
    w = Collection("refused")
    x, a, b, mean, f = w.all("x", "a", "b", "mean", "f")
    w.add(ROOT.RooChiSquarePdf("chi2", "", x, mean))
    w.add(ROOT.RooPullVar("pull", "", a, f))
    w["a"].setError(2)
    w.case("SUM::unknown(f*chi2,Gaussian::pulled(x,pull,b))")
    w.add(ROOT.RooUnblindOffset("hidden", "", "secret", 0.5, a))
    w.case("Gaussian::blinded(x,hidden,b)")
    mirrored = ROOT.RooFFTConvPdf("mirrored", "", x, w["fall"], w.make("Gaussian::kernel(x,0,f)"))
    mirrored.setBufferStrategy(ROOT.RooFFTConvPdf.Mirror)
    w.case(mirrored)
    partial = ROOT.RooGaussian("partial", "", x, mean, b)
    partial.setNormRange("core")
    w.add(partial)
    w.case("SUM::own_range(f*partial,fall)")
    w.case("EXPR::of_pdf('peak+a',peak,a)")
    w.make("Gaussian::moving(x,expr::place('a*y',a,y),b)")
    other = ROOT.RooAddPdf("other_reference", "", w.all("moving", "fall"), [f])
    other.fixCoefNormalization({x, w["y"]})
    w.case(other, "xy", conditional=["y"])
    return {name: case | {"refused": True} for name, case in w.save().items()}


def analyses():
    w = Collection("analyses")
    x, a, b, f, slope = w.all("x", "a", "b", "f", "slope")
    w.make("expr::lambda('-a',a)", "expr::skew('(c-1.5)/3',c)", "expr::reach('d/2',d)")
    w.case("DstD0BG::mass_difference(x,0.4,a,b,f)")
    w.case("BukinPdf::bukin(x,mean,b,skew,slope,expr::right('-f/9',f))")
    w.case("BukinPdf::even_bukin(x,mean,b,0,slope,right)")
    w.case("Hypatia2::hypatia(x,lambda,f,prod::lean(skew,0.2),b,mean,reach,c,d,2)", backend=LEGACY)
    w.case("Hypatia2::hypatia_limit(x,lambda,0,lean,b,mean,reach,c,d,2)", backend=LEGACY)
    w.case(ROOT.RooPowerSum("powers", "", x, [a, f], [slope, b]))
    w.case(ROOT.RooLegacyExpPoly("exp_poly", "", x, [f, w.make("prod::bend(slope,0.2)")]))

    edges = np.linspace(0.5, 9.5, 10).tolist()
    contents = [0, 0, 1, 30, 12, 0, 0, 4, 2]
    z = w.make("z[0.5,9.5]")
    template = w.histogram("template", contents, z=edges)
    w.add(ROOT.RooHistPdf("cubic", "", [w.make("expr::moved('x-skew',x,skew)")], [z], template, 3))
    w.case("SUM::moved_cubic(f*cubic,flat)", backend=LEGACY)
    w.w.Import(w.histogram("of_bins", x=edges))
    w.add(ROOT.RooHistPdf("lines", "", {x}, w.histogram("along_x", contents, x=edges), 1))
    w.case("SUM::lines_in_bins(f*lines,flat)", "bins")
    w.make("expr::spurious('-a',a)", "prod::many(d,40)")
    w.case("SUM::terms(n*peak,spurious*peak,many*flat)", "bins")

    w.make("k0[8,0,60]", "m0[1.4,0.1,4]")
    w["k0"].setConstant()
    w["m0"].setConstant()
    w.case("PROD::flat_prior(peak,Uniform::anywhere(a))")
    w.case("PROD::gamma_of_sum(peak,Gamma::of_sum(b,sum::k1(k0,1),0.2,0))", measured=["k0"])
    w.case("PROD::landau_of_product(peak,Landau::loss(prod::m2(m0,2),prod::ab(a,b),0.5))", measured=["m0"])

    w.make("on[150,0.1,500]", "off[100,0.1,500]", "tight[160,0,200]", "few[2,0,9]")
    row = ROOT.RooDataSet("of_counts", "", set(w.all("on", "off", "tight", "few")))
    row.add(set(w.all("on", "off", "tight", "few")))
    w.w.Import(row)
    w.make("prod::background(b,70)", "sum::both(prod::excess(a,30),background)")
    w.case("PROD::above_zero(Poisson::p_on(on,both),Poisson::p_off(off,background))", "counts")
    w.case("PROD::many_counts(Poisson::p_tight(tight,both),p_off)", "counts")
    w.case("Poisson::few_counts(few,sum::little(a,1))", "counts")

    w.events("tagged", ["x", "tag"])
    w.case("SIMUL::by_tag(tag,B0=SUM::of_b0(f*peak,fall),B0bar=fall)", "tagged")
    cases = w.save()
    of_b0 = w["of_tagged"].reduce("tag==tag::B0")
    w.w.Import(of_b0, Rename="b0_rows")
    cases["by_tag"]["parts"] = {
        "of_b0": w.values(w["of_b0"], "b0_rows", {}, {}),
        "fall": w.values(w["fall"], "of_tagged", {}, {}),
    }
    return cases


def own_classes():
    """The manual's example: a pdf and a function that are not ROOT's."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        ROOT.RooClassFactory.makePdf("RooSmoothEdge", "m,edge,width", "", "1/(1+exp((m-edge)/width))")
        ROOT.RooClassFactory.makeFunction("Calibration", "nominal,shift", "", "nominal*(1+0.01*shift)")
        for name in ("RooSmoothEdge", "Calibration"):
            ROOT.gROOT.ProcessLine(f".L {name}.cxx+")
        w = ROOT.RooWorkspace("w")
        w.factory("RooSmoothEdge::model(x[0,10],Calibration::end(6,pull[0,-30,30]),width[0.5,0.1,2])")
        data = w["model"].generate({w["x"]}, 200)
        w.Import(data)
        file = ROOT.TFile(str(EXAMPLES / "own_classes.root"), "RECREATE", "", LZMA)
        w.Write()
        file.Close()
        w["model"].fitTo(data, PrintLevel=-1)
        print("ROOT's fit of the example:", w["pull"].getVal(), w["width"].getVal())


CASES = shapes() | compositions() | histograms() | constraints() | refused() | analyses()
LINES = (f"{json.dumps(name)}: {json.dumps(case)}" for name, case in CASES.items())
(HERE / "expected.json").write_text("{\n" + ",\n".join(LINES) + "\n}\n")
own_classes()
