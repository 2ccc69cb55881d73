"""What all figures share: axes, legends, captions, and what to show for a name."""

import io
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Literal, NamedTuple, TypedDict

import msgspec
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from templfit.base.checks import check_number
from templfit.base.errors import InputError, announce, choose, shorten, suggest
from templfit.infer.encoding import encode
from templfit.infer.settings import Settings, parameter_label
from templfit.model.figures import Figures
from templfit.plot.frames import ExperimentLabel, Inscription, Skyline, write_above, write_on_top
from templfit.plot.lettering import check_mathematics, label_text, name_text, plain, shown_length
from templfit.plot.styles import STYLES, conditions_text, styled

MAX_PANELS = 60
PAPER_SIZE = (6.4, 5.2)  # inches, of one frame with the label and the legend inside
_LONGEST_REMARK = 70
_INSCRIBED_PANEL = (6.0, 5.8)  # inches; it has room for the label and the legend side by side
TOP_OF_ROWS = -0.6  # The first row is at 0, and the axis runs downwards.
_INSCRIPTION_HEIGHT = 1.2  # inches; that of a label or a legend of four lines
_WILDCARDS = frozenset("*?")
_LAST_IN_LEGEND = ("Uncertainty", "Data")


class Look(TypedDict, total=False):
    ax: Axes | Iterable[Axes | Iterable[Axes]] | None  # to draw on; a pair, for a figure with two panels
    style: str  # "plain", "ATLAS", "CMS" or "LHCb"
    caption: str  # such as "Internal", after the experiment's name
    energy: float  # TeV
    luminosity: float  # inverse femtobarns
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


def stated_figures(settings: Settings) -> Figures:
    """What the workspace of a result states."""
    try:
        return msgspec.convert(encode(settings.get("figures", {})), Figures)
    except msgspec.ValidationError as error:
        raise InputError(f"settings, figures: {error}") from None


def _flat_axes(given: Axes | Iterable[Axes | Iterable[Axes]]) -> list[Axes]:
    if isinstance(given, Axes):
        return [given]
    return [ax for item in given for ax in _flat_axes(item)]


def _simulation_name(data: str) -> str:
    """What the legend calls data with this label; empty if they are real."""
    if "Asimov" in data:
        return "Asimov"
    return "Toy" if data.startswith("toy") else ""


def _remark_on(state: str, names: Sequence[str]) -> str:
    """A pattern means nothing to a reader, and a result does not tell what it matched."""
    if any(_WILDCARDS.intersection(name) for name in names):
        return f"{state} in part"
    return f"{state}: {', '.join(names)}"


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
        self.stated = stated_figures(settings)
        self.style = look.get("style", self.stated.style or "plain")
        self._named: set[str] = set()
        self._inscriptions: list[Inscription] = []
        self._is_label_on_top = False
        # What the footer names. A figure of some channels narrows these to its own.
        self.blinded: Sequence[str] = settings.get("blind", ())
        self.masked: Sequence[str] = settings.get("mask", ())
        given = look.get("ax")
        self.given_axes = None if given is None else _flat_axes(given)
        if self.given_axes == []:
            raise InputError("ax must be matplotlib axes, or a list of them, not an empty list")

    def name(self, name: str, label: str = "") -> str:
        """The caller's label, or else the file's, or else the name as plain text."""
        self._named.add(name)
        if name in self._look.get("labels", {}):
            return self._look["labels"][name]
        return label_text(label) if label else name_text(name)

    def parameter(self, name: str) -> str:
        return self.name(name, parameter_label(self._settings.get("parameter_labels", {}), name))

    def channel(self, name: str) -> str:
        return self.name(name, self._settings.get("channel_labels", {}).get(name, ""))

    def group(self, name: str) -> str:
        """A group may also be a single parameter."""
        labels = self.stated.group_labels or {}
        return self.name(name, labels[name]) if name in labels else self.parameter(name)

    def quantity(self, name: str, label: str = "", unit: str = "") -> str:
        text = self.name(name, label)
        return f"{text} [{label_text(unit)}]" if unit else text

    def experiment_label(self) -> ExperimentLabel | None:
        """None unless there is a caption, an energy or a luminosity."""
        stated_caption = None if self.stated.caption is None else label_text(self.stated.caption)
        caption = self._look.get("caption", stated_caption)
        energy = self._look.get("energy", self.stated.energy)
        luminosity = self._look.get("luminosity", self.stated.luminosity)
        conditions = conditions_text(self.style, energy, luminosity)
        if caption is None and not conditions:
            return None
        label = ExperimentLabel("" if self.style == "plain" else self.style, caption or "", conditions)
        return label if any(label) else None

    @property
    def is_for_paper(self) -> bool:
        """Whether it has an experiment's style or label."""
        return self.style != "plain" or self.experiment_label() is not None

    @property
    def headroom(self) -> float:
        """The height that a figure of rows adds for its label and legend."""
        return _INSCRIPTION_HEIGHT if self.is_for_paper else 0.0

    def describe(self, ax: Axes, texts: Sequence[str], skyline: Skyline, right_ax: Axes | None = None) -> None:
        """The title of a panel. For a paper it goes inside the frame, with the experiment's label and the legend.

        Of panels side by side, ``right_ax`` is the last, which takes the legend.
        """
        if self.is_for_paper:
            label = self.experiment_label() or ExperimentLabel("", "", "")
            self._inscriptions.append(Inscription(ax, right_ax or ax, label, texts, skyline))
        else:
            ax.set_title("\n".join(texts))

    def label_on_top(self, ax: Axes) -> None:
        """The experiment's label, for a frame without room inside."""
        if label := self.experiment_label():
            write_on_top(ax, label)
            self._is_label_on_top = True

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

    def panels(self, count: int, legend_width: float, is_inscribed: bool = False) -> list[Panel]:
        """In a grid. The caller may have given the main axes alone, or each with its strip."""
        if self.given_axes is not None and len(self.given_axes) == count:
            return [Panel(main, _add_strip(main)) for main in self._adopt(self.given_axes, count)]
        if self.given_axes is not None:
            axes = self._adopt(self.given_axes, 2 * count)
            return list(map(Panel, axes[::2], axes[1::2]))
        columns = panel_columns(count)
        rows = math.ceil(count / columns)
        width, height = (5.6, 5.0) if count == 1 else (4.6, 4.2)
        if is_inscribed:
            width, height = _INSCRIBED_PANEL
            legend_width = 0
        self.figure = _Figure((width * columns + legend_width, height * rows), layout="constrained")
        grid = self.figure.add_gridspec(2 * rows, columns, height_ratios=[3, 1] * rows)
        panels = []
        for position in range(count):
            row, column = divmod(position, columns)
            main = self.figure.add_subplot(grid[2 * row, column])
            panels.append(Panel(main, self.figure.add_subplot(grid[2 * row + 1, column], sharex=main)))
        return panels

    def legend(self, *axes: Axes) -> None:
        """Beside the figure, where it covers nothing. Panels with an inscription get their own when it is finished."""
        if self._inscriptions:
            return
        entries = self._legend_entries(axes)
        if self.given_axes is None:
            self.figure.legend(list(entries.values()), list(entries), loc="outside right upper")
        else:
            axes[0].legend(list(entries.values()), list(entries))

    def _legend_entries(self, axes: Iterable[Axes]) -> dict[str, Artist]:
        """Each label appears once. In a paper's legend the data come first."""
        entries: dict[str, Artist] = {}
        for ax in axes:
            handles, labels = ax.get_legend_handles_labels()
            entries.update(zip(labels, handles, strict=True))
        for label in _LAST_IN_LEGEND:
            if label in entries:
                entries[label] = entries.pop(label)
        if self._inscriptions and "Data" in entries:
            entries = {"Data": entries["Data"], **entries}
        return {self._renamed(label): handle for label, handle in entries.items()}

    def _renamed(self, label: str) -> str:
        return self._simulated if self._simulated and label in ("Data", "Observed") else label

    def _remarks(self) -> list[str]:
        remarks = []
        if self._simulated:
            remarks.append(f"Data: {self._settings['data']}")
        if self.blinded:
            remarks.append(_remark_on("Blinded", self.blinded))
        if self.masked:
            remarks.append(_remark_on("Not fitted", self.masked))
        return remarks

    def _add_captions(self) -> None:
        label = self.experiment_label()
        if label and not self._inscriptions and not self._is_label_on_top:
            write_above(self.figure, label)
        if remarks := self._remarks():
            self.figure.supxlabel(plain(shorten("; ".join(remarks), _LONGEST_REMARK)), x=0.02, ha="left", size=9)

    def _complete_inscriptions(self) -> None:
        self.figure.draw_without_rendering()
        for inscription in self._inscriptions:
            inscription.complete(self._legend_entries([inscription.right_ax]))

    def finish(self) -> None:
        if self.given_axes is None:
            self._add_captions()
        if self._inscriptions:
            self._complete_inscriptions()
        if unused := [name for name in self._look.get("labels", {}) if name not in self._named]:
            announce([f"the figure shows no {unused[0]!r} to label{suggest(unused[0], self._named)}"])


def check_look(look: Look) -> None:
    if unknown := [key for key in look if key not in Look.__annotations__]:
        raise InputError(f"this figure has no option {unknown[0]!r}{suggest(unknown[0], Look.__annotations__)}")
    choose("style", look.get("style", "plain"), STYLES)
    check_mathematics("caption", look.get("caption", ""))
    for name, label in look.get("labels", {}).items():
        check_mathematics(f"the label of {name!r}", label)
    if "energy" in look:
        check_number("energy", look["energy"], 0)
    if "luminosity" in look:
        check_number("luminosity", look["luminosity"], 0)


@contextmanager
def drawing(settings: Settings, look: Look) -> Iterator[Canvas]:
    """``settings`` are those of the result, which tell what data it has."""
    check_look(look)
    canvas = Canvas(look, settings)
    with styled(canvas.style), np.errstate(all="ignore"):
        yield canvas
        canvas.finish()


def label_rows(ax: Axes, labels: Sequence[str], slots: int | None = None) -> None:
    """One row for each label, from the top."""
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim((slots or len(labels)) - 0.4, TOP_OF_ROWS)
    ax.tick_params(axis="y", which="both", left=False, right=False)


def width_of(labels: Iterable[str]) -> float:
    """About the inches that the longest takes."""
    return 0.088 * max(map(shown_length, labels), default=0) + 0.3


def legend_width(labels: Iterable[str]) -> float:
    return 0.6 + width_of([*labels, *_LAST_IN_LEGEND])
