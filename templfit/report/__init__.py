"""One self-contained page about a model and its fit. It draws a survey, and never fits."""

from templfit.base.arguments import exported
from templfit.report.page import html, save

__all__ = ["html", "save"]

globals().update({name: exported(globals()[name], __name__) for name in __all__})
