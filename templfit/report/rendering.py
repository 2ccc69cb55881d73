"""Figures as bytes, for the page. Most of a report's time goes here."""

import io
from typing import Literal

import numpy as np
from matplotlib import rcParams
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine

from templfit.plot.styles import styled

_MARGIN = 0.5  # in font sizes
_BESIDE_LEGEND = 0.1  # inches


def render_once(figure: Figure, suffix: Literal["png", "svg"]) -> bytes:
    """For a figure that is not used again. ``savefig`` would draw it twice, first for its layout."""
    stream = io.BytesIO()
    with styled("plain"), np.errstate(all="ignore"):
        if suffix == "png":
            figure.set_dpi(rcParams["savefig.dpi"])
            FigureCanvasAgg(figure).print_png(stream)  # type: ignore[no-untyped-call]
        else:
            if _is_simple(figure):
                figure.set_layout_engine(_OnePassLayout())
            FigureCanvasSVG(figure).print_svg(stream, metadata={"Date": None})  # type: ignore[no-untyped-call]
    return stream.getvalue()


def _is_simple(figure: Figure) -> bool:
    """One row of frames or one frame with its strip, without a colour bar or a label that was fitted into a frame."""
    places = [ax.get_subplotspec() for ax in figure.axes]
    if any(ax.artists for ax in figure.axes):
        return False
    return all(place is not None and place.get_geometry()[:2] in ((1, len(places)), (2, 1)) for place in places)


class _OnePassLayout(TightLayoutEngine):
    """The constrained layout measures every label twice, which simple figures do not need."""

    def execute(self, figure: Figure) -> None:
        legends = sum(legend.get_window_extent().width / figure.dpi + _BESIDE_LEGEND for legend in figure.legends)
        self.set(pad=_MARGIN, rect=(0, 0, 1 - legends / figure.get_figwidth(), 1))
        super().execute(figure)
