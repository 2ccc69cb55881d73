"""Figures of results. Each function takes a result, never fits, accepts ``ax`` and returns the figure."""

from templfit.base.arguments import exported
from templfit.plot.bands import limit
from templfit.plot.breakdowns import breakdown
from templfit.plot.diagrams import diagram
from templfit.plot.distributions import local_significance, statistic, study
from templfit.plot.forests import forest
from templfit.plot.masses import lep, limits
from templfit.plot.matrices import correlations
from templfit.plot.parameters import compared_pulls, grouped_impacts, impacts, pulls
from templfit.plot.planes import exclusion
from templfit.plot.posteriors import posterior
from templfit.plot.projections import projection
from templfit.plot.scans import belt, scan
from templfit.plot.shape_tests import shape_test
from templfit.plot.stacks import stack, summary
from templfit.plot.standard import draw, save
from templfit.plot.variations import templates

__all__ = [
    "belt",
    "breakdown",
    "compared_pulls",
    "correlations",
    "diagram",
    "draw",
    "exclusion",
    "forest",
    "grouped_impacts",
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
    "shape_test",
    "stack",
    "statistic",
    "study",
    "summary",
    "templates",
]

globals().update({name: exported(globals()[name], __name__) for name in __all__})
