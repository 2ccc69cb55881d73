"""What all figures share: style, axes, legends, and names as plain text."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypedDict, Unpack

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from templfit.base.errors import InputError, announce, choose, shorten, suggest
from templfit.base.kinds import shown
from templfit.base.tables import cell

# Petroff's colours (arXiv:2107.02270), which stay apart under colour-blindness.
COLOURS = ("#3f90da", "#ffa90e", "#bd1f01", "#94a4a2", "#832db6", "#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd")
BLUE, ORANGE, RED, GREY = COLOURS[:4]
BANDS = ("#8fbf6b", "#ffdf7f")  # one and two sigma
STYLES = {"plain": None, "ATLAS": "ATLAS", "CMS": "CMS", "LHCb": "LHCb2"}
_LONGEST = 64
_LEFT_OUT = {"blind": "Blinded", "mask": "Not fitted"}
_OURS = {
    "font.size": 11,
    "axes.labelsize": 12,
    "axes.titlesize": 11,
    "axes.titlelocation": "left",
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 6),
    "xtick.labelsize": 10,
    "ytick.labelsize": 10,
    "legend.fontsize": 10,
    "legend.frameon": False,
    "lines.linewidth": 1.6,
    "lines.markersize": 4,
    "hatch.linewidth": 0.6,
    "savefig.dpi": 150,
    "pdf.fonttype": 42,
    "svg.hashsalt": "templfit",
    "text.usetex": False,
}
_FROM_EXPERIMENT = ("font.family", "font.sans-serif", "font.serif", "xtick.", "ytick.", "xaxis.", "yaxis.")


class Look(TypedDict, total=False):
    ax: Any  # axes to draw on; a pair, for a figure with two panels
    style: str  # "plain", "ATLAS", "CMS" or "LHCb"
    caption: str  # such as "Internal", after the experiment's name
    labels: Mapping[str, str]  # what to show for a name; these may hold $mathematics$


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows the figure, though pyplot has not heard of it."""
        self.savefig(stream := io.BytesIO(), format="png", dpi=100)
        return stream.getvalue()


def settings(style: str) -> dict[Any, Any]:
    if (name := STYLES[choose("style", style, STYLES)]) is None:
        return _OURS
    import mplhep

    own = {key: value for key, value in getattr(mplhep.style, name).items() if key.startswith(_FROM_EXPERIMENT)}
    ticks = {f"{axis}tick.{kind}.size": size for axis in "xy" for kind, size in (("major", 6), ("minor", 3))}
    ticks |= {
        f"{axis}tick.{kind}.{key}": size
        for axis in "xy"
        for kind in ("major", "minor")
        for key, size in (("width", 1), ("pad", 4))
    }
    serif = "serif" in own.get("font.family", "") and "sans" not in own["font.family"]
    fonts = {
        "font.family": ["STIXGeneral" if serif else "TeX Gyre Heros", "DejaVu Sans"],
        "mathtext.fontset": "stix" if serif else "stixsans",
    }
    return own | ticks | _OURS | fonts


def plain(text: str) -> str:
    """Text that matplotlib shows as it is. A leading underscore would drop it from a legend."""
    return " " * text.startswith("_") + cell(text).replace("$", r"\$")


def _axes_in(given: Any) -> list[Any]:
    listed = list(np.array(given, object).ravel())
    if not listed or not all(isinstance(item, Axes) for item in listed):
        raise InputError(f"ax must be matplotlib axes, or a list of them, not {shown(given)}")
    return listed


class Canvas:
    figure: Figure

    def __init__(self, look: Look, used: Mapping[str, Any]) -> None:
        """``used`` has the settings of the result."""
        data = str(used.get("data", ""))
        self.simulated = "Asimov" if "Asimov" in data else "Toy" if data.startswith("toy") else ""
        self._remarks = [f"Data: {data}"] * bool(self.simulated)
        self._remarks += [f"{what}: {', '.join(used[key])}" for key, what in _LEFT_OUT.items() if used.get(key)]
        self.named: set[str] = set()
        self.look = look
        self._given = None if look.get("ax") is None else _axes_in(look["ax"])

    def name(self, name: str, label: str = "") -> str:
        """The caller's label; or else the file's label or the name, as plain text and cut in the middle if long."""
        self.named.add(name)
        if name in self.look.get("labels", {}):
            return self.look["labels"][name]
        text = label or name
        return plain(text if len(text) <= _LONGEST else f"{text[: _LONGEST // 2]}…{text[1 - _LONGEST // 2 :]}")

    def quantity(self, name: str, label: str = "", unit: str = "") -> str:
        return self.name(name, label) + f" [{plain(unit)}]" * bool(unit)

    def axes(
        self, width: float = 7.5, height: float = 4.6, rows: int = 1, columns: int = 1, **options: Any
    ) -> list[Any]:
        """The caller's axes, or those of a new figure."""
        if self._given is None:
            self.figure = _Figure((width, height), layout="constrained")
            return list(np.ravel(self.figure.subplots(rows, columns, **options)))
        if len(self._given) != rows * columns:
            raise InputError(f"this figure needs {rows * columns} axes, not {len(self._given)}")
        self.figure = self._given[0].get_figure(root=True)
        return self._given

    def panels(self, count: int, legend: float) -> list[tuple[Any, Any]]:
        """Pairs of a main panel and a strip below it, in a grid. ``legend`` is the width to leave for that."""
        if self._given is not None:
            if len(self._given) == count:
                from mpl_toolkits.axes_grid1 import make_axes_locatable

                strips = (
                    make_axes_locatable(ax).append_axes("bottom", "30%", pad=0.1, sharex=ax) for ax in self._given
                )
                self._given = [ax for pair in zip(self._given, strips, strict=True) for ax in pair]
            axes = self.axes(rows=2, columns=count)
            return list(zip(axes[::2], axes[1::2], strict=True))
        columns = min(count, 2 if count == 4 else 3 if count <= 9 else 4)
        rows = -(-count // columns)
        size = (5.6, 5.0) if count == 1 else (4.6, 4.2)
        self.figure = _Figure((size[0] * columns + legend, size[1] * rows), layout="constrained")
        grid, pairs = self.figure.add_gridspec(2 * rows, columns, height_ratios=[3, 1] * rows), []
        for row, column in (divmod(k, columns) for k in range(count)):
            main = self.figure.add_subplot(grid[2 * row, column])
            pairs.append((main, self.figure.add_subplot(grid[2 * row + 1, column], sharex=main)))
        return pairs

    def legend(self, *axes: Any) -> None:
        """Beside the figure, where it covers nothing. Each label appears once."""
        entries = {label: handle for ax in axes for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)}
        last = [label for label in ("Uncertainty", "Data") if label in entries]
        entries = {label: entries[label] for label in [*(own for own in entries if own not in last), *last]}
        if self.simulated:
            entries = {
                self.simulated if label in ("Data", "Observed") else label: own for label, own in entries.items()
            }
        if self._given is None:
            self.figure.legend(list(entries.values()), list(entries), loc="outside right upper")
        else:
            axes[0].legend(list(entries.values()), list(entries))

    def _add_caption(self) -> None:
        style, caption = self.look.get("style", "plain"), self.look.get("caption")
        if caption is not None and self._given is None:
            experiment = "" if style == "plain" else rf"$\mathbf{{{style}}}$ "
            self.figure.suptitle(experiment + caption, x=0.02, ha="left", size=14)
        if self._remarks and self._given is None:
            self.figure.supxlabel(plain(shorten("; ".join(self._remarks), 70)), x=0.02, ha="left", size=9)
        if unused := [name for name in self.look.get("labels", {}) if name not in self.named]:
            announce([f"the figure shows no {unused[0]!r} to label{suggest(unused[0], self.named)}"])


def check_look(look: Mapping[str, Any]) -> None:
    for key in look.keys() - Look.__annotations__.keys():
        raise InputError(f"this figure has no option {key!r}{suggest(key, Look.__annotations__)}")
    choose("style", look.get("style", "plain"), STYLES)


@contextmanager
def drawing(result: Any, **look: Unpack[Look]) -> Iterator[Canvas]:
    check_look(look)
    with matplotlib.rc_context(settings(look.get("style", "plain"))), np.errstate(all="ignore"):
        yield (
            canvas := Canvas(
                look, getattr(next(iter(result.values())) if isinstance(result, Mapping) else result, "settings", {})
            )
        )
        canvas._add_caption()


def label_rows(ax: Any, labels: Sequence[str], slots: int | None = None) -> None:
    """One row for each label, from the top."""
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim((slots or len(labels)) - 0.4, -0.6)
    ax.tick_params(axis="y", which="both", left=False, right=False)


def width_of(labels: Sequence[str]) -> float:
    """About the inches that the longest takes."""
    return 0.088 * max(map(len, labels), default=0) + 0.3


def expect(result: Any, *kinds: str) -> None:
    if getattr(result, "kind", None) not in kinds:
        found = getattr(result, "kind", type(result).__name__)
        raise InputError(
            f"this figure shows a result of the kind {' or '.join(map(repr, kinds))}, not {found!r}"
            + f"; make one with the verb {kinds[0].replace('projection', 'project')}" * (found == "Workspace")
        )
