"""The experiment's label: above a figure, or inside a frame with the legend, where both must cover nothing."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.offsetbox import AnchoredOffsetbox, HPacker, TextArea, VPacker
from matplotlib.text import Annotation
from matplotlib.transforms import Bbox

from templfit.base.arrays import Array

_HEADING_SIZE = 16  # points
_EXPERIMENT_FONTS = {"ATLAS": {"weight": "bold", "style": "italic"}, "CMS": {"weight": "bold"}}
_CAPTION_FONTS = {"CMS": {"style": "italic"}}
_MOST_IN_ONE_COLUMN = 5
_CLEARANCE = 0.03  # of the frame's height, between the text and what is drawn
_LEAST_ROOM = 0.25  # of the frame's height. What is drawn keeps this much, however long the legend is.
_EVERYWHERE = 1e30  # beyond any axis, and finite, since a transform of infinity is NaN


class ExperimentLabel(NamedTuple):
    """Any of its texts may be empty."""

    experiment: str
    caption: str
    conditions: str  # the energy and the luminosity

    @property
    def font(self) -> dict[str, str]:
        """Of the experiment's name, as the experiment sets it."""
        return _EXPERIMENT_FONTS.get(self.experiment, {})

    def heading(self) -> list[HPacker]:
        """The experiment's name and the caption in one line, if there is either."""
        fonts = ((self.experiment, self.font), (self.caption, _CAPTION_FONTS.get(self.experiment, {})))
        words: list[Artist] = [
            TextArea(text, textprops={"size": _HEADING_SIZE, **font}) for text, font in fonts if text
        ]
        return [HPacker(children=words, sep=5, align="baseline")] if words else []


class Skyline(NamedTuple):
    """How high the contents of a frame reach between each two edges, in the units of its axes."""

    edges: Array
    heights: Array

    @classmethod
    def flat(cls, height: float) -> "Skyline":
        return cls(np.array([-_EVERYWHERE, _EVERYWHERE]), np.array([height]))

    @classmethod
    def of_curve(cls, places: Array, heights: Array) -> "Skyline":
        order = np.argsort(places)
        return cls(places[order], np.fmax(heights[order][:-1], heights[order][1:]))


def write_above(figure: Figure, label: ExperimentLabel) -> None:
    """In one line, for a figure that has no room for it inside a frame."""
    texts = [text for text in label if text]
    previous = figure.suptitle(texts[0], x=0.02, ha="left", size=_HEADING_SIZE)
    previous.set(**label.font)
    for text in texts[1:]:
        is_caption = text == label.caption
        previous = Annotation(
            text,
            (1, 0),
            xycoords=previous,
            xytext=(5 if is_caption else 14, 0),
            textcoords="offset points",
            va="bottom",
            size=_HEADING_SIZE if is_caption else None,
            in_layout=False,
        )
        figure.add_artist(previous)


def write_on_top(ax: Axes, label: ExperimentLabel) -> None:
    """On the upper edge of a frame that is full: the name at the left, and the conditions at the right."""
    for heading in label.heading():
        box = AnchoredOffsetbox(
            "lower left",
            child=heading,
            pad=0,
            borderpad=0.2,
            frameon=False,
            bbox_to_anchor=(0, 1),
            bbox_transform=ax.transAxes,
        )
        box.set_clip_on(False)
        ax.add_artist(box)
    ax.set_title(label.conditions, loc="right")


class Inscription:
    """The text goes in the upper left corner of ``ax``, and the legend in the upper right one of ``right_ax``."""

    def __init__(
        self, ax: Axes, right_ax: Axes, label: ExperimentLabel, lines: Sequence[str], skyline: Skyline
    ) -> None:
        self.ax = ax
        self.right_ax = right_ax
        if label.experiment == "CMS":
            right_ax.set_title(label.conditions, loc="right")
            label = label._replace(conditions="")
        self._skyline = skyline
        areas: list[Artist] = [*label.heading(), *(TextArea(line) for line in (label.conditions, *lines) if line)]
        if not areas:  # An empty box has no extent.
            areas.append(TextArea(""))
        self._text = AnchoredOffsetbox(
            "upper left", child=VPacker(children=areas, sep=4, align="left"), pad=0, borderpad=1.0, frameon=False
        )
        self._text.set_in_layout(False)
        ax.add_artist(self._text)

    def complete(self, entries: Mapping[str, Artist]) -> None:
        """Adds the legend and makes room. The figure must be laid out by now."""
        text = self._box(self._text)
        if not entries:
            self._stretch_below([text])
            return
        columns = 1 if len(entries) <= _MOST_IN_ONE_COLUMN else 2
        legend = self._box(self._legend(entries, columns, top=1))
        if legend.overlaps(text):
            legend = self._box(self._legend(entries, 1, top=1))
        if legend.overlaps(text):
            legend = self._box(self._legend(entries, columns, top=text.y0))
        self._stretch_below([text, legend])

    def _legend(self, entries: Mapping[str, Artist], columns: int, top: float) -> Legend:
        """It replaces any earlier one."""
        legend = self.right_ax.legend(
            list(entries.values()),
            list(entries),
            loc="upper right",
            bbox_to_anchor=(1, top),
            ncols=columns,
            columnspacing=1.0,
            handlelength=1.5,
            handletextpad=0.5,
            labelspacing=0.35,
            borderaxespad=0.7,
        )
        legend.set_in_layout(False)
        return legend

    def _box(self, artist: Artist) -> Bbox:
        """In fractions of the frame."""
        return artist.get_window_extent().transformed(self.ax.transAxes.inverted())

    def _stretch_below(self, boxes: Sequence[Bbox]) -> None:
        edges, heights = self._skyline
        bottom, top = self.ax.get_ylim()
        to_frame = self.ax.transData + self.ax.transAxes.inverted()
        sides = to_frame.transform(np.column_stack([edges, np.full(len(edges), top)]))[:, 0]
        heights = np.fmin(heights, bottom) if self.ax.yaxis_inverted() else np.fmax(heights, bottom)
        reaches = to_frame.transform(np.column_stack([edges[1:], heights]))[:, 1]
        stretch = 1.0
        for box in boxes:
            is_below = (sides[1:] > box.x0) & (sides[:-1] < box.x1)
            room = max(box.y0 - _CLEARANCE, _LEAST_ROOM)
            stretch = max(stretch, reaches[is_below].max(initial=0) / room)
        if stretch == 1:
            return
        _, new_top = to_frame.inverted().transform((0, stretch))
        self.ax.set_ylim(bottom, new_top)
