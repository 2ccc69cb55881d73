"""Figures of results. Each function takes a result, never fits, accepts ``ax`` and returns the figure."""

from templfit.base.arguments import exported
from templfit.plot.bands import exclusion, lep, limit, limits
from templfit.plot.distributions import local_significance, statistic, study
from templfit.plot.parameters import correlations, forest, impacts, pulls
from templfit.plot.posteriors import posterior
from templfit.plot.projections import projection
from templfit.plot.scans import belt, scan
from templfit.plot.stacks import stack, summary, templates
from templfit.plot.standard import draw, save

__all__ = [
    "belt",
    "correlations",
    "draw",
    "exclusion",
    "forest",
    "impacts",
    "lep",
    "limit",
    "limits",
    "local_significance",
    "posterior",
    "projection",
    "pulls",
    "save",
    "scan",
    "stack",
    "statistic",
    "study",
    "summary",
    "templates",
]

globals().update({name: exported(globals()[name], __name__) for name in __all__})
