"""Colours, fonts and ticks: templfit's, and those of the experiments."""

from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib.style

# Petroff's colours (arXiv:2107.02270), which stay apart under colour-blindness.
COLOURS = ("#3f90da", "#ffa90e", "#bd1f01", "#94a4a2", "#832db6", "#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd")
BLUE, ORANGE, RED, GREY = COLOURS[:4]
BANDS = ("#8fbf6b", "#ffdf7f")  # one and two sigma
STYLES = {"plain": None, "ATLAS": "ATLAS", "CMS": "CMS", "LHCb": "LHCb2"}  # with their names in mplhep
_OURS: dict[str, object] = {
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
# A journal prints a figure at about half its size.
_FOR_PRINT = {
    "font.size": 12,
    "axes.labelsize": 15,
    "axes.titlesize": 13,
    "xtick.labelsize": 12,
    "ytick.labelsize": 12,
    "legend.fontsize": 11.5,
    "xtick.major.pad": 7,  # It keeps the first labels of the two axes apart.
}
_FROM_EXPERIMENT = ("font.family", "font.sans-serif", "font.serif", "xtick.", "ytick.", "xaxis.", "yaxis.")
_TICKS = {"major.size": 6, "minor.size": 3, "major.width": 1, "minor.width": 1, "major.pad": 4, "minor.pad": 4}


def _of_experiment(name: str) -> dict[str, object]:
    """Its ticks and its kind of font, at our sizes and in fonts that are sure to be there."""
    import mplhep

    theirs = {key: value for key, value in getattr(mplhep.style, name).items() if key.startswith(_FROM_EXPERIMENT)}
    ticks = {f"{axis}tick.{key}": size for axis in "xy" for key, size in _TICKS.items()}
    family = theirs.get("font.family", "")
    if "serif" in family and "sans" not in family:
        fonts = {"font.family": ["STIXGeneral", "DejaVu Sans"], "mathtext.fontset": "stix"}
    else:
        fonts = {"font.family": ["TeX Gyre Heros", "DejaVu Sans"], "mathtext.fontset": "stixsans"}
    return {**theirs, **ticks, **_OURS, **_FOR_PRINT, **fonts}


def conditions_text(style: str, energy: float | None, luminosity: float | None) -> str:
    """The energy in TeV and the luminosity in inverse femtobarns, in the experiment's form."""
    luminosity_text = "" if luminosity is None else rf"{luminosity:g} fb$^{{-1}}$"
    if energy is None:
        return luminosity_text
    if luminosity is None:
        return rf"$\sqrt{{s}}$ = {energy:g} TeV"
    if style == "CMS":
        return f"{luminosity_text} ({energy:g} TeV)"
    return rf"$\sqrt{{s}}$ = {energy:g} TeV, {luminosity_text}"


@contextmanager
def styled(style: str) -> Iterator[None]:
    experiment = STYLES[style]
    with matplotlib.style.context(_OURS if experiment is None else _of_experiment(experiment)):
        yield
