"""One self-contained page about a model and its fit. It draws a survey, and never fits."""

from templfit.report.page import html, save

__all__ = ["html", "save"]
