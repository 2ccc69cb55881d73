"""The objects inside a histfactory_dist."""

import msgspec

from templfit.base.errors import InputError
from templfit.formats.hs3.decoding import Entry, Object, written_list
from templfit.formats.hs3.entries import Number, Variable
from templfit.formats.rootgraph.interpolation import Code

HISTFACTORY = "histfactory_dist"
DEFAULT_CODE = 4  # of an interpolation


class Constrained(Object, kw_only=True):
    """The standard and ROOT have different keys for the type of constraint."""

    constraint: str | None = None
    constraint_type: str | None = None

    @property
    def stated_constraint(self) -> str:
        return self.constraint_type or self.constraint or ""


class _Modifier(Constrained, tag_field="type", kw_only=True):
    name: str = ""

    noun = "modifier"

    @property
    def label(self) -> str:
        return self.name


class ScalarModifier(_Modifier, kw_only=True):
    parameter: str = ""
    constraint_name: str | None = None

    def __post_init__(self) -> None:
        if not self.label:
            raise InputError("a modifier needs a name or a parameter")

    @property
    def label(self) -> str:
        return self.name or self.parameter

    @property
    def stated_constraint(self) -> str:
        """A type, or the name of a distribution."""
        return self.constraint_name or super().stated_constraint


class NormFactorEntry(ScalarModifier, tag="normfactor"):
    @property
    def root_name(self) -> str:
        """Of the parameter or function that it multiplies by."""
        return self.parameter or self.name


class CustomEntry(NormFactorEntry, tag="custom"):
    """ROOT's type for a factor that is a function."""


class SystematicEntry(ScalarModifier, kw_only=True):
    interpolation: Code = DEFAULT_CODE

    @property
    def root_name(self) -> str:
        return self.parameter or f"alpha_{self.name}"


class Factors(Object):
    hi: Number
    lo: Number


class NormSysEntry(SystematicEntry, tag="normsys"):
    data: Factors


class Yields(Object):
    contents: list[Number]
    errors: list[float] = []


class Variations(Object):
    hi: Yields
    lo: Yields


class HistoSysEntry(SystematicEntry, tag="histosys"):
    data: Variations


class Widths(Object):
    vals: list[float]  # relative to the yields


class ShapeSysEntry(_Modifier, tag="shapesys", kw_only=True):
    name: str
    data: Widths
    parameters: list[str] = []


class ShapeFactorEntry(_Modifier, tag="shapefactor", kw_only=True):
    """In the standard it is another name for a shapesys."""

    name: str
    data: Widths | None = None
    parameters: list[str] = []


class StatErrorEntry(_Modifier, tag="staterror"):
    parameters: list[str] = []


ModifierEntry = (
    NormFactorEntry | CustomEntry | NormSysEntry | HistoSysEntry | ShapeSysEntry | ShapeFactorEntry | StatErrorEntry
)


class SampleEntry(Object):
    name: str
    data: Yields
    modifiers: list[ModifierEntry] = msgspec.field(default_factory=written_list)

    noun = "sample"


class StatErrorConfig(Constrained):
    threshold: float | None = msgspec.field(default=None, name="relThreshold")


class HistFactoryEntry(Entry, tag=HISTFACTORY):
    samples: list[SampleEntry]
    axes: list[Variable] = []
    staterror: StatErrorConfig | None = None

    def __post_init__(self) -> None:
        if not self.samples:
            raise InputError("it has no samples")
