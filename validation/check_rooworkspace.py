"""RooWorkspaces, and cards that use them, against ROOT and Combine.

Some cases alone, with every check: python -m validation.check_rooworkspace --corpus FOLDER 't2w-*' card-abcd
"""

import argparse
import sys
import tempfile
import warnings
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
from scipy import optimize, stats

import templfit
from validation.check_root_formats import our_label
from validation.common import close, expected, holds

_HISTFACTORY = ("histfactory-", "histfitter-")
_WEIGHTED = ("roofit-weighted",)  # Our errors are corrected for the weights, and those of the corpus are not.
_QUANTILES = (0.025, 0.16, 0.5, 0.84, 0.975)
# The tolerances that the corpus suggests.
_POINTS = 1e-5
_POINTS_BY_CASE = {"card-dimuon-multipdf": 1e-3}
_SHARE_OF_WIDTH = 0.002
_ERROR = 0.01
_LIMITS = 0.01
_MINIMUM = 1e-4  # of -2 ln L; the points' tolerance, and what two minimisers leave
# Combine's Asimov data are the density at the centres of this many bins, scaled to the exact number of events.
_ASIMOV_BINS = {"card-histpdf-unbinned": 82, "card-pdf-morph-coarse": None}


def workspaces(corpus, patterns=("*",), points_only=False):
    folder = corpus / "rooworkspace"
    for case, right in expected(folder).items():
        if any(fnmatch(case, pattern) for pattern in patterns):
            try:
                yield from _Case(case, right, folder).checks(points_only)
            except templfit.TemplfitError as error:
                yield holds(case, str(error).replace(f"{folder}/", ""), False)


class _Case:
    def __init__(self, name, right, folder):
        self.name = name
        self.right = right
        self.poi = right["poi"]
        self.options = {"poi": self.poi, "bounds": {self.poi: right["poi_range"]}}
        self.workspace = templfit.load(folder / right["file"], mass=right.get("mass"))  # All else must be found.
        self.model = self.workspace.model()

    def checks(self, points_only):
        yield from self._parameters()
        wanted = [point["twice_nll_change"] for point in self.right["points"]]
        rises = self._rises(self.model)
        yield close(self.name, "points", rises, wanted, absolute=_POINTS_BY_CASE.get(self.name, _POINTS))
        if points_only:
            return
        fit = templfit.fit(self.model, **self.options) if self.right["fit"] else None
        if fit:
            yield from self._fit(fit, self.right["fit"])
        if limits := self.right.get("limits"):
            yield self._limits(limits)
        for to in ("templfit", "hs3") if self.name.startswith(_HISTFACTORY) else ("templfit",):
            yield from self._converted(to, rises, fit)

    def _idle(self):
        """With ROOT 6.38, Combine never floats the parameters of a function that is not chosen at the start."""
        if not self.right.get("discrete") or not self.right["fit"]:
            return {}
        start = self.right["points"][0]["values"]
        unmoved = {name: value for name, value in self.right["fit"]["values"].items() if value == start[name]}
        return {name: value for name, value in unmoved.items() if name not in self.right["discrete"]}

    def _limits(self, right):
        limit = templfit.upper_limit(self.model, quantiles=_QUANTILES, fixed=self._idle(), **self.options)
        expected = self._expected_as_in_combine() if self.name in _ASIMOV_BINS else limit.expected
        return close(self.name, "limits", [limit.observed, *expected], [right["observed"], *right["expected"]], _LIMITS)

    def _expected_as_in_combine(self):
        data = self._asimov_of_combine()
        lowest = templfit.fit(self.model, data=data, **self.options).twice_nll

        def beyond(value, rise):
            return templfit.fit(self.model, data=data, fixed={self.poi: value}).twice_nll - lowest - rise

        rises = (stats.norm.isf(0.05 * np.array(_QUANTILES)) + stats.norm.ppf(_QUANTILES)) ** 2
        return [optimize.brentq(beyond, *self.right["poi_range"], args=(rise,), rtol=1e-4) for rise in rises]

    def _asimov_of_combine(self):
        """It is fitted as real data are, with the term for the exact number of events."""
        (channel,) = self.workspace.channels
        edges = np.array(channel.axes[0].edges)
        values = templfit.fit(self.model, fixed={self.poi: 0}).values
        ours = templfit.asimov(self.model, values)
        counts = ours[channel.name]
        total = counts.sum()
        if bins := _ASIMOV_BINS[self.name]:
            centres = np.linspace(edges[0], edges[-1], 2 * bins + 1)[1::2]
            counts = counts * np.histogram(centres, edges)[0]
        else:
            total = self.model.data()[channel.name].sum()  # since the yield of its background is free
        return replace(ours, counts=(counts * total / counts.sum())[None], simulated=False)

    def _values(self, point):
        if not self.name.startswith(_HISTFACTORY):
            return point["values"]
        return {our_label(name, self.model): value for name, value in point["values"].items()}

    def _rises(self, model):
        values = [model.twice_nll(self._values(point)) for point in self.right["points"]]
        return np.subtract(values, values[0])

    def _parameters(self):
        parameters = self.model.parameters
        starts = self._values(self.right["points"][0])
        floating = set(np.array(parameters.labels)[~parameters.fixed])
        differing = sorted((floating ^ starts.keys()) - set(self.right.get("discrete") or ()))
        yield holds(self.name, " ".join(["floating parameters", *differing[:5]]), not differing)
        ours = parameters.inits[parameters.positions(starts)]
        yield close(self.name, "starts", ours, list(starts.values()), 1e-5, 1e-9)  # The corpus has six digits.
        if self.right.get("model_config"):
            yield holds(self.name, "POI", self.poi in self.workspace.pois)

    def _slack(self):
        right = self.right["fit"]
        if not right["poi_interval"]:
            return _SHARE_OF_WIDTH * 2 * right["poi_error"]
        low, high = self._right_interval()
        return _SHARE_OF_WIDTH * (high - low)

    def _right_interval(self):
        ends = zip(self.right["fit"]["poi_interval"], self.right["poi_range"], strict=True)
        return [bound if end is None else end for end, bound in ends]

    def _plain_error(self, fit):
        """From the curvature of the profile."""
        step = fit.errors[self.poi] / 10
        sides = [fit.values[self.poi] - step, fit.values[self.poi] + step]
        rises = [templfit.fit(self.model, fixed={self.poi: side}).twice_nll - fit.twice_nll for side in sides]
        return step / np.sqrt(np.mean(rises))

    def _as_minuit_reports(self, fit):
        """It steps by one error in an angle whose sine spans the range, which shrinks the error near a bound."""
        low, high = self.right["poi_range"]
        error = self._plain_error(fit) if self.name in _WEIGHTED else fit.errors[self.poi]
        slope = np.sqrt((fit.values[self.poi] - low) * (high - fit.values[self.poi]))
        return slope * np.sin(error / slope)

    def _fit(self, fit, right):
        yield close(self.name, "best fit", fit.values[self.poi], right["poi_value"], absolute=self._slack())
        change = fit.twice_nll - self.model.twice_nll(self._values(self.right["points"][0]))
        yield close(self.name, "minimum", change, right["twice_nll_change"], absolute=_MINIMUM)
        if right["poi_error"]:
            yield close(self.name, "error", self._as_minuit_reports(fit), right["poi_error"], _ERROR)
        if right["poi_interval"]:
            interval = templfit.interval(self.model, self.poi, **self.options).intervals[self.poi]
            yield close(self.name, "interval", interval, self._right_interval(), absolute=self._slack())
        for choice in right.get("by_index", ()):
            what = f"index {choice['index']}"
            fixed = {**self._idle(), self.right["discrete"][0]: choice["index"]}
            held = templfit.fit(self.model, fixed=fixed, **self.options)
            yield close(self.name, what, held.values[self.poi], choice["poi_value"], absolute=self._slack())
            rise = held.twice_nll - fit.twice_nll
            yield close(self.name, f"minimum at {what}", rise, choice["twice_nll_above_best"], absolute=_MINIMUM)

    def _uncut(self):
        """HS3 has no range for the measured value of a bin's constraint, and the conversion warns of that."""
        document = self.workspace.to_dict()
        for setting in document["measurements"][0]["config"]["parameters"]:
            setting.pop("auxdata_bounds", None)
        return templfit.load(document)

    def _converted(self, to, rises, fit):
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "model.json")
            templfit.convert(self.workspace, path, to=to)
            model = templfit.load(path).model()
        if to == "hs3":
            rises = self._rises(self._uncut().model())
        yield close(self.name, f"points as {to}", self._rises(model), rises, 1e-9, 1e-7)
        if fit:
            value = templfit.fit(model, **self.options).values[self.poi]
            yield close(self.name, f"fit as {to}", value, fit.values[self.poi], absolute=self._slack() / 10)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("--points", action="store_true", help="Only evaluate the likelihood, and fit nothing.")
    parser.add_argument("cases", nargs="*", default=["*"], help="Names may have wildcards.")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    has_failed = False
    for row in workspaces(arguments.corpus.resolve(), arguments.cases, arguments.points):
        print(f"{row.case:30} {'FAILED' if row.used > 1 else 'ok':6} {row.used:8.2g}  {row.what}", flush=True)
        has_failed |= row.used > 1
    return has_failed


if __name__ == "__main__":
    sys.exit(main())
