"""What all figures share: axes, legends, captions, and names as plain text."""

import io
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Literal, NamedTuple, TypedDict

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from templfit.base.errors import InputError, announce, choose, shorten, suggest
from templfit.base.tables import cell
from templfit.infer.settings import Settings
from templfit.plot.styles import STYLES, styled

MAX_PANELS = 60
_LONGEST_NAME = 64
_LONGEST_REMARK = 70
_LAST_IN_LEGEND = ("Uncertainty", "Data")


class Look(TypedDict, total=False):
    ax: Axes | Iterable[Axes | Iterable[Axes]] | None  # to draw on; a pair, for a figure with two panels
    style: str  # "plain", "ATLAS", "CMS" or "LHCb"
    caption: str  # such as "Internal", after the experiment's name
    labels: Mapping[str, str]  # what to show for a name; these may hold $mathematics$


class Panel(NamedTuple):
    main: Axes
    strip: Axes  # below it, for ratios or pulls


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows the figure, though pyplot has not heard of it."""
        stream = io.BytesIO()
        self.savefig(stream, format="png", dpi=100)
        return stream.getvalue()


def plain(text: str) -> str:
    """Text that matplotlib shows as it is. A leading underscore would drop it from a legend."""
    escaped = cell(text).replace("$", r"\$")
    return f" {escaped}" if text.startswith("_") else escaped


def _flat_axes(given: Axes | Iterable[Axes | Iterable[Axes]]) -> list[Axes]:
    if isinstance(given, Axes):
        return [given]
    return [ax for item in given for ax in _flat_axes(item)]


def _simulation_name(data: str) -> str:
    """What the legend calls data with this label; empty if they are real."""
    if "Asimov" in data:
        return "Asimov"
    return "Toy" if data.startswith("toy") else ""


def panel_columns(count: int) -> int:
    if count == 4:
        return 2
    return min(count, 3) if count <= 9 else 4


def _add_strip(main: Axes) -> Axes:
    from mpl_toolkits.axes_grid1 import make_axes_locatable

    strip: Axes = make_axes_locatable(main).append_axes("bottom", "30%", pad=0.1, sharex=main)
    return strip


class Canvas:
    """One figure while it is drawn. Sizes are in inches."""

    figure: Figure

    def __init__(self, look: Look, settings: Settings) -> None:
        self._look = look
        self._settings = settings
        self._simulated = _simulation_name(str(settings.get("data", "")))
        self._named: set[str] = set()
        given = look.get("ax")
        self.given_axes = None if given is None else _flat_axes(given)
        if self.given_axes == []:
            raise InputError("ax must be matplotlib axes, or a list of them, not an empty list")

    def name(self, name: str, label: str = "") -> str:
        """The caller's label; or else the file's label or the name, as plain text and cut in the middle if long."""
        self._named.add(name)
        if name in self._look.get("labels", {}):
            return self._look["labels"][name]
        text = label or name
        if len(text) > _LONGEST_NAME:
            half = _LONGEST_NAME // 2
            text = f"{text[:half]}…{text[1 - half :]}"
        return plain(text)

    def quantity(self, name: str, label: str = "", unit: str = "") -> str:
        text = self.name(name, label)
        return f"{text} [{plain(unit)}]" if unit else text

    def axes(
        self,
        width: float = 7.5,
        height: float = 4.6,
        rows: int = 1,
        columns: int = 1,
        sharey: bool | Literal["row"] = False,
    ) -> list[Axes]:
        """The caller's axes, or those of a new figure."""
        if self.given_axes is not None:
            return self._adopt(self.given_axes, rows * columns)
        self.figure = _Figure((width, height), layout="constrained")
        return list(self.figure.subplots(rows, columns, sharey=sharey, squeeze=False).flat)

    def _adopt(self, axes: list[Axes], needed: int) -> list[Axes]:
        if len(axes) != needed:
            raise InputError(f"this figure needs {needed} axes, not {len(axes)}")
        figure = axes[0].get_figure(root=True)
        if figure is None:
            raise InputError("ax belongs to no figure")
        self.figure = figure
        return axes

    def panels(self, count: int, legend_width: float) -> list[Panel]:
        """In a grid. The caller may have given the main axes alone, or each with its strip."""
        if self.given_axes is not None and len(self.given_axes) == count:
            return [Panel(main, _add_strip(main)) for main in self._adopt(self.given_axes, count)]
        if self.given_axes is not None:
            axes = self._adopt(self.given_axes, 2 * count)
            return list(map(Panel, axes[::2], axes[1::2]))
        columns = panel_columns(count)
        rows = math.ceil(count / columns)
        width, height = (5.6, 5.0) if count == 1 else (4.6, 4.2)
        self.figure = _Figure((width * columns + legend_width, height * rows), layout="constrained")
        grid = self.figure.add_gridspec(2 * rows, columns, height_ratios=[3, 1] * rows)
        panels = []
        for position in range(count):
            row, column = divmod(position, columns)
            main = self.figure.add_subplot(grid[2 * row, column])
            panels.append(Panel(main, self.figure.add_subplot(grid[2 * row + 1, column], sharex=main)))
        return panels

    def legend(self, *axes: Axes) -> None:
        """Beside the figure, where it covers nothing. Each label appears once."""
        entries: dict[str, Artist] = {}
        for ax in axes:
            handles, labels = ax.get_legend_handles_labels()
            entries.update(zip(labels, handles, strict=True))
        for label in _LAST_IN_LEGEND:
            if label in entries:
                entries[label] = entries.pop(label)
        entries = {self._renamed(label): handle for label, handle in entries.items()}
        if self.given_axes is None:
            self.figure.legend(list(entries.values()), list(entries), loc="outside right upper")
        else:
            axes[0].legend(list(entries.values()), list(entries))

    def _renamed(self, label: str) -> str:
        return self._simulated if self._simulated and label in ("Data", "Observed") else label

    def _remarks(self) -> list[str]:
        remarks = []
        if self._simulated:
            remarks.append(f"Data: {self._settings['data']}")
        if blinded := self._settings.get("blind"):
            remarks.append(f"Blinded: {', '.join(blinded)}")
        if masked := self._settings.get("mask"):
            remarks.append(f"Not fitted: {', '.join(masked)}")
        return remarks

    def _add_captions(self) -> None:
        if "caption" in self._look:
            style = self._look.get("style", "plain")
            experiment = "" if style == "plain" else rf"$\mathbf{{{style}}}$ "
            self.figure.suptitle(experiment + self._look["caption"], x=0.02, ha="left", size=14)
        if remarks := self._remarks():
            self.figure.supxlabel(plain(shorten("; ".join(remarks), _LONGEST_REMARK)), x=0.02, ha="left", size=9)

    def finish(self) -> None:
        if self.given_axes is None:
            self._add_captions()
        if unused := [name for name in self._look.get("labels", {}) if name not in self._named]:
            announce([f"the figure shows no {unused[0]!r} to label{suggest(unused[0], self._named)}"])


def check_look(look: Look) -> None:
    if unknown := [key for key in look if key not in Look.__annotations__]:
        raise InputError(f"this figure has no option {unknown[0]!r}{suggest(unknown[0], Look.__annotations__)}")
    choose("style", look.get("style", "plain"), STYLES)


@contextmanager
def drawing(settings: Settings, look: Look) -> Iterator[Canvas]:
    """``settings`` are those of the result, which tell what data it has."""
    check_look(look)
    with styled(look.get("style", "plain")), np.errstate(all="ignore"):
        canvas = Canvas(look, settings)
        yield canvas
        canvas.finish()


def label_rows(ax: Axes, labels: Sequence[str], slots: int | None = None) -> None:
    """One row for each label, from the top."""
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim((slots or len(labels)) - 0.4, -0.6)
    ax.tick_params(axis="y", which="both", left=False, right=False)


def width_of(labels: Iterable[str]) -> float:
    """About the inches that the longest takes."""
    return 0.088 * max(map(len, labels), default=0) + 0.3


def legend_width(labels: Iterable[str]) -> float:
    return 0.6 + width_of([*labels, *_LAST_IN_LEGEND])
