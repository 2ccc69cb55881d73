"""One workspace from several: ``combine``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from templfit.base.errors import announce
from templfit.base.memory import collection_paused
from templfit.edit.combine import SOURCE, Owners
from templfit.formats.combination import read_combination
from templfit.formats.datacard.labels import split_label
from templfit.formats.sources import Source
from templfit.workspace.workspace import Workspace

Entries = Sequence[Mapping[str, object]]  # as in a combination file, whose schema checks them


@dataclass(frozen=True, eq=False, repr=False)
class Combination(Workspace):
    """A workspace that also knows which parameters its inputs share, until it is edited."""

    _correlated: Owners | None = None

    @property
    def correlated(self) -> Owners:
        """For each shared parameter, the positions of the inputs that have it."""
        if self._correlated is None:
            raise AttributeError("a combination that was edited or patched no longer knows what its inputs share")
        return self._correlated


@collection_paused()
def combine(
    inputs: Sequence[Source],
    *,
    join: str = "none",
    merge_channels: bool = False,
    poi: str | Sequence[str] = (),
    formulas: Mapping[str, str] | None = None,
    parameters: Entries = (),
    correlations: Entries = (),
    constraints: Entries = (),
) -> Combination:
    """One workspace from several, in which equal names are one parameter.

    An input is a model in any format, or a dict with it as "file" and any of "rename", "suffix", "suffix_except",
    "channel_prefix", "label", "patches", "measurement", "mass", "maps" and "keywords". "sr=card.txt" gives a label:
    a single channel is then named sr, and several sr_CHANNEL.

    ``join`` says what happens to channels of equal name: "none", "outer", "left outer" or "right outer". With
    ``merge_channels`` their samples are united. ``formulas`` makes parameters formulas of new ones, and ``poi`` names
    the parameters of interest. ``parameters`` and ``correlations`` are entries of the measurement, and override the
    inputs. ``constraints`` are fit results that serve as joint Gaussians, as in ``[{"fit": result}]``.

    >>> card = templfit.rename(templfit.load("examples/combination/dimuon.txt"), modifiers={"r": "mu"})
    >>> model = templfit.combine(["examples/search.json", card]).model()
    """
    recipe = {
        "inputs": [_entry(item) for item in inputs],
        "join": join,
        "merge_channels": merge_channels,
        "poi": poi,
        "formulas": formulas or {},
        "parameters": parameters,
        "correlations": correlations,
        "constraints": constraints,
    }
    combined = combination_from(recipe, SOURCE, Path())
    announce(combined.warnings)
    return combined


def _entry(item: Source) -> Mapping[str, object]:
    if isinstance(item, str):
        label, file = split_label(item)
        return {"file": file, "label": label}
    return item if isinstance(item, Mapping) and "file" in item else {"file": item}


def combination_from(recipe: object, source: str, folder: Path) -> Combination:
    joined = read_combination(recipe, source, folder)
    return replace(Combination.of(joined.model), _correlated=joined.correlated)
