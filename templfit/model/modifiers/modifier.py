"""What every kind of modifier provides."""

import copyreg
import pickle
from collections.abc import Callable, Iterator, Sequence, Sized
from typing import ClassVar, Generic, Self, TypeVar

import msgspec
import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.base.shipping import is_ours, packed
from templfit.expression import Expression
from templfit.model.effects import Effect
from templfit.model.parameters import ParameterSet
from templfit.model.parts import Name, Part

Kind = TypeVar("Kind", bound="Modifier")

KINDS: dict[str, type["Modifier"]] = {}  # by the name of the type in JSON


class Template(msgspec.Struct, frozen=True, eq=False):
    """What a modifier sees of its sample."""

    nominal: Array
    single_precision: bool = False

    @property
    def bins(self) -> int:
        return len(self.nominal)

    def require_bins(self, what: str, values: Sized) -> None:
        if len(values) != len(self.nominal):
            raise InputError(f"{what} has {len(values)} bins but the sample has {self.bins}")


class YieldChange(msgspec.Struct, frozen=True, eq=False):
    """Each bin of a template is multiplied by its ratio. An empty one has the ratio 1, and its yield is added."""

    ratios: Array
    added: Array

    @classmethod
    def between(cls, old: Array, new: Array) -> Self:
        is_empty = old == 0
        return cls(np.divide(new, old, out=np.ones(len(old)), where=~is_empty), np.where(is_empty, new, 0.0))

    def of_yields(self, yields: Sequence[float] | Array) -> tuple[float, ...]:
        return tuple((self.ratios * yields + self.added).tolist())

    def of_errors(self, errors: Sequence[float]) -> tuple[float, ...]:
        return tuple((np.abs(self.ratios) * errors).tolist())


class Use(msgspec.Struct, Generic[Kind], frozen=True, eq=False):
    """A modifier, and where it stands."""

    modifier: Kind
    channel: str
    sample: str
    template: Template

    @property
    def place(self) -> str:
        return f"channel {self.channel!r}, sample {self.sample!r}"


def _type_name(qualified_name: str) -> str:
    return qualified_name.rpartition(".")[2].lower()


class Modifier(Part, frozen=True, kw_only=True, tag_field="type", tag=_type_name, gc=False):
    """A subclass is a kind of modifier. Its fields are its keys in JSON, and its name in lower case is its type.

    It must define ``parameter`` and ``effect``, and the other methods as far as its fields call for them.
    """

    name: Name

    kind: ClassVar[str]  # its type in JSON
    family: ClassVar[str] = ""  # Different kinds may share a parameter if they name the same family.
    is_abstract: ClassVar[bool] = False  # True in a class that is only the base of kinds.
    names_parameter: ClassVar[bool] = True  # Otherwise its name is only a label, and it needs no ``parameter``.
    needs_template: ClassVar[bool] = False  # If so, it cannot act on a sample with a pdf.
    takes_formula: ClassVar[bool] = False  # Its name may be that of a named formula.
    marks_signal: ClassVar[bool] = False  # A sample that it ties to a POI is signal.

    def __init_subclass__(cls) -> None:
        cls.kind = _type_name(cls.__qualname__)
        if not vars(cls).get("is_abstract"):
            _register(cls)
        if not is_ours(cls):
            copyreg.pickle(cls, _reduced_with_class)

    @classmethod
    def parameter(cls, name: str, uses: Sequence[Use[Self]]) -> ParameterSet:
        """The parameter that the modifiers of this name declare, before a measurement's settings change it."""
        raise NotImplementedError

    def effect(self, template: Template) -> Effect:
        raise NotImplementedError

    def check(self, template: Template) -> str | None:
        """Raises an InputError if it cannot act on this template. Returns a warning, if one is due."""
        return None

    def formulas(self) -> tuple[Expression, ...]:
        """Those that the user wrote in its fields."""
        return ()

    def parameter_names(self) -> list[str]:
        """The parameters and named formulas that it uses."""
        inside = [name for formula in self.formulas() for name in formula.names]
        return [self.name, *inside] if self.names_parameter else inside

    def renamed(self, new_name: Callable[[str], str]) -> "Modifier":
        """With every name of a parameter replaced."""
        return self.replace(name=new_name(self.name))

    def scaled(self, on_yields: float, on_errors: float) -> Self:
        """For a sample whose yields, and their statistical errors, are multiplied by these factors."""
        return self

    def with_yields(self, template: Template, change: YieldChange) -> Self:
        """For a sample whose yields change bin by bin from those of ``template``."""
        if type(self).scaled is not Modifier.scaled:
            raise InputError(
                f"a {self.kind} modifier holds yields or errors, so its class needs the method with_yields"
            )
        return self

    def with_bins(self, kept: Sequence[int]) -> Self:
        """For a sample that keeps only these bins."""
        return self

    def extensions(self) -> Iterator[str]:
        """For a kind that pyhf has: the keys that it states and pyhf does not have."""
        return iter(())


def _register(kind: type[Modifier]) -> None:
    required = ("parameter", "effect") if kind.names_parameter else ("effect",)
    for method in required:
        if not any(method in vars(base) for base in kind.__mro__ if base is not Modifier):
            raise InputError(f"the modifier class {kind.__name__} must define {method!r}")
    earlier = KINDS.get(kind.kind)
    # A notebook may run its cell again, but no class replaces that of another module.
    if earlier and earlier.__module__ != kind.__module__:
        raise InputError(f"there is already a modifier of the type {kind.kind!r}, in {earlier.__module__}")
    KINDS[kind.kind] = kind


def _reduced_with_class(modifier: Modifier) -> tuple[Callable[..., Modifier], tuple[object, ...]]:
    return _restored, (modifier.kind, packed(type(modifier)), msgspec.structs.asdict(modifier))


def _restored(kind: str, packed_class: bytes, values: dict[str, object]) -> Modifier:
    """In a worker."""
    if kind not in KINDS:
        recipe = pickle.loads(packed_class)  # This imports the class's module, if it has one.
        if kind not in KINDS:
            recipe.define()
    make: Callable[..., Modifier] = KINDS[kind]
    return make(**values)
