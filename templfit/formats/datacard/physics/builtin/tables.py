"""The stand-in for Combine's SMHiggsBuilder: cross sections, branching ratios and their scalings, as splines in MH."""

import math
from collections.abc import Mapping
from pathlib import Path

from templfit.base.errors import InputError, choose, located
from templfit.base.files import PathLike, read_text
from templfit.formats.datacard.physics.builder import ModelBuilder
from templfit.formats.datacard.physics.builtin.processes import ALL_HIGGS_DECAYS, ENERGIES
from templfit.formats.datacard.physics.objects import StandIn
from templfit.formats.datacard.physics.root import ProcessNormalization, RooSpline1D
from templfit.formats.datacard.words import number

_PRODUCTIONS = ("ggH", "qqH", "ttH", "WH", "ZH", "ggZH", "bbH", "tHq", "tHW")
# The columns of BR4.txt after the mass. The total width follows them.
_DECAYS = ("hbb", "htt", "hmm", "hcc", "hss", "htoptop", "hgluglu", "hgg", "hzg", "hww", "hzz")

# The columns of the tables of scalings, and the two couplings that multiply each: to t, b, c, W, Z and the tau (l).
_GGH = {"c_kt2": "tt", "c_kb2": "bb", "c_ktkb": "tb", "c_ktkc": "tc", "c_kbkc": "bc", "c_kc2": "cc"}
_GGZH = {"c_kt2": "tt", "c_kb2": "bb", "c_kZ2": "ZZ", "c_ktkb": "tb", "c_ktkZ": "tZ", "c_kbkZ": "bZ"}
_GLUON_LOOP = {f"Gamma_{pair}": pair for pair in ("tt", "bb", "tb")}
_PHOTON_LOOP = {f"Gamma_{pair}": pair for pair in ("tt", "bb", "WW", "tb", "tW", "bW", "ll", "tl", "bl", "lW")}
_LOOP_FILES = {"hgluglu": "Gamma_Hgluongluon.txt", "hgg": "Gamma_Hgammagamma.txt", "hzg": "Gamma_HZgamma.txt"}
# With a single top quark there is no table. These are the terms in tt, WW and tW at 125 GeV, for each of ENERGIES.
_SINGLE_TOP = {
    "tHq": ((3.099, 3.980, -6.078), (2.984, 3.886, -5.870), (2.633, 3.578, -5.211), (2.582, 3.538, -5.120)),
    "tHW": ((2.306, 1.697, -3.003), (2.426, 1.818, -3.244), (2.909, 2.310, -4.220), (2.988, 2.397, -4.385)),
}
# Decays that share the parameter of their theoretical uncertainty.
_THEORY_GROUPS = {"hww": "hvv", "hzz": "hvv", "hbb": "hqq", "hcc": "hqq", "hss": "hqq", "htt": "hll", "hmm": "hll"}
_THEORY_GROUPS |= {decay: decay for decay in ("hgg", "hzg", "hgluglu")}


class SMHiggsBuilder(StandIn):
    title = "SMHiggsBuilder"

    def __init__(self, modelBuilder: ModelBuilder, datadir: PathLike | None = None) -> None:
        self.modelBuilder = modelBuilder
        self._folder = datadir or modelBuilder.higgs_tables

    @property
    def datadir(self) -> str:
        """Many models make a builder and never read a table."""
        if self._folder is None:
            way_out = "give Combine's folder data/lhc-hxswg as --higgs-tables (higgs_tables= in Python)"
            raise InputError(f"it needs the tables of Higgs cross sections; {way_out}, or set COMBINE_SRC")
        return str(self._folder)

    @property
    def brpath(self) -> str:
        return f"{self.datadir}/sm/br"

    @property
    def coupPath(self) -> str:
        return f"{self.datadir}/couplings"

    def textToSpline(
        self,
        name: str,
        filename: PathLike,
        xvar: str = "MH",
        ycol: int = 1,
        xcol: int = 0,
        skipRows: int = 1,
        algo: str = "CSPLINE",
    ) -> None:
        workspace = self.modelBuilder.out
        if workspace.function(name):
            return
        workspace.maker.require([xvar])
        rows = _rows(filename, skipRows)
        with located(str(filename)):
            if any(len(row) <= max(xcol, ycol) for row in rows):
                raise InputError(f"each row needs {max(xcol, ycol) + 1} columns")
            knots = [number(row[xcol]) for row in rows]
            values = [number(row[ycol]) for row in rows]
            workspace.safe_import(RooSpline1D(name, "", workspace.function(xvar), len(rows), knots, values, algo))

    def makeXS(self, process: str, energy: str = "7TeV") -> None:
        name = f"SM_XS_{process}_{energy}"
        if process == "VH":
            self.makeXS("WH", energy)
            self.makeXS("ZH", energy)
            self.modelBuilder.doObj(name, "sum", f"SM_XS_WH_{energy},SM_XS_ZH_{energy}")
        elif process in _PRODUCTIONS:
            self.textToSpline(name, Path(self.datadir, "sm/xs", energy, f"{energy}-{process.replace('qq', 'vbf')}.txt"))

    def makeBR(self, decay: str) -> None:
        if decay in _DECAYS:
            self.textToSpline(f"SM_BR_{decay}", Path(self.brpath, "BR4.txt"), ycol=_DECAYS.index(decay) + 1)

    def makeTotalWidth(self) -> None:
        self.textToSpline("SM_GammaTot", Path(self.brpath, "BR4.txt"), ycol=len(_DECAYS) + 1)

    def makePartialWidth(self, decay: str) -> None:
        self.makeTotalWidth()
        self.makeBR(decay)
        self.modelBuilder.doObj(f"SM_Gamma_{decay}", "prod", f"SM_GammaTot,SM_BR_{decay}")

    def makeScaling(
        self,
        what: str,
        Cb: str = "Cb",
        Ctop: str = "Ctop",
        CW: str = "CW",
        CZ: str = "CZ",
        Ctau: str = "Ctau",
        Cc: str = "Ctop",
        suffix: str = "",
    ) -> None:
        """Makes Scaling_WHAT for a decay, and Scaling_WHAT_ENERGY for a production. Any text may follow its kind."""
        kinds = ("qqH", "ggH", "ggZH", *_SINGLE_TOP, *_LOOP_FILES)
        kind = choose("scaling", next(filter(what.startswith, kinds), what), kinds)
        couplings = {"t": Ctop, "b": Cb, "c": Cc, "W": CW, "Z": CZ, "l": Ctau}
        prefix = f"SM_{what}_{suffix}_" if suffix else f"SM_{what}_"
        if kind in _LOOP_FILES:
            columns = _GLUON_LOOP if kind == "hgluglu" else _PHOTON_LOOP
            terms = self._splines(prefix + "{}", _LOOP_FILES[kind], columns, first=2)
            self._quadratic(f"Scaling_{what}", terms, couplings, is_normalised=kind != "hgluglu")
            return
        for position, energy in enumerate(ENERGIES):
            pattern = f"{prefix}{{}}_{energy}"
            if kind in _SINGLE_TOP:
                terms = dict(zip(("tt", "WW", "tW"), map(repr, _SINGLE_TOP[kind][position]), strict=True))
            elif kind == "qqH":
                terms = {"WW": "1"} | self._splines(pattern, f"R_VBF_{energy}.txt", {"RVBF": "ZZ"}, first=1)
            else:
                terms = self._splines(pattern, f"{kind}_{energy}.txt", _GGH if kind == "ggH" else _GGZH, first=1)
            self._quadratic(f"Scaling_{what}_{energy}", terms, couplings, is_normalised=True)

    def _splines(self, pattern: str, file: str, columns: Mapping[str, str], first: int) -> dict[str, str]:
        """Returns the name of each by its pair of couplings."""
        for position, column in enumerate(columns, first):
            self.textToSpline(pattern.format(column), Path(self.coupPath, file), ycol=position)
        return {pair: pattern.format(column) for column, pair in columns.items()}

    def _quadratic(
        self, name: str, terms: Mapping[str, str], couplings: Mapping[str, str], is_normalised: bool
    ) -> None:
        """The sum of coefficients times pairs of couplings, perhaps over its value where all couplings are 1."""
        letters = list(dict.fromkeys("".join(terms)))
        products = [
            f"@{index} * " + " * ".join(f"@{len(terms) + letters.index(letter)}" for letter in pair)
            for index, pair in enumerate(terms)
        ]
        total = " + ".join(f"@{index}" for index in range(len(terms))) if is_normalised else "1."
        arguments = [*terms.values(), *(couplings[letter] for letter in letters)]
        self.modelBuilder.doExp(name, f"({' + '.join(products)}) / ({total})", ",".join(arguments))

    def makePartialWidthUncertainties(self) -> None:
        """A log-normal factor on each partial width. Its parameters are free unless the card has their param lines."""
        builder = self.modelBuilder
        (_, *sources), *rows = _rows(Path(self.brpath, "WidthUncertainties_125GeV_YR4.txt"), skipped=0)
        percentages = {decay: dict(zip(sources, map(number, words), strict=False)) for decay, *words in rows}
        for decay in ALL_HIGGS_DECAYS:
            name = f"HiggsDecayWidth_UncertaintyScaling_{decay}"
            if decay not in percentages:
                builder.doVar(f"{name}[1]")
                continue
            factor = ProcessNormalization(name, "")
            for source, percentage in percentages[decay].items():
                is_theory = source == "thu"
                parameter = f"HiggsDecayWidthTHU_{_THEORY_GROUPS[decay]}" if is_theory else f"param_{source}"
                if variable := builder.factory_(f"{parameter}[-7,7]"):
                    factor.addLogNormal(math.exp(percentage / 100), variable)
            builder.out.safe_import(factor)


def _rows(file: PathLike, skipped: int) -> list[list[str]]:
    return [line.split() for line in read_text(file).splitlines()[skipped:] if line.strip()]
