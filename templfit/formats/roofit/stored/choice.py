"""One likelihood of a workspace: its pdf and data, and the state of its variables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from templfit.base.errors import InputError
from templfit.formats.roofit.stored.datasets import Dataset
from templfit.formats.roofit.stored.nodes import Category, Constant, Node, Variable, nodes_in
from templfit.formats.roofit.stored.workspace import ModelConfig, StoredWorkspace

_MASS = "MH"  # Combine's name


@dataclass(frozen=True)
class Choice:
    source: str  # for messages
    workspace: StoredWorkspace
    config: ModelConfig | None
    pdf: Node
    dataset: Dataset
    pois: Sequence[Node] = ()
    mass: float | None = None
    snapshot: Mapping[str, Node] = field(default_factory=dict)  # its copies of variables, by name

    @property
    def name(self) -> str:
        """That of the measurement."""
        return self.config.name if self.config else self.pdf.name

    @cached_property
    def global_observables(self) -> frozenset[str]:
        listed = self.config.global_observables if self.config else []
        return frozenset([*(node.name for node in listed), *self.dataset.global_observables])

    def value(self, node: Node) -> float:
        """Where a variable or a constant starts; of a category, the index."""
        stored = self.snapshot.get(node.name, node)
        if not isinstance(stored, Variable | Constant | Category):
            raise InputError(f"{stored!r} has no value of its own")
        if node.name == _MASS and self.mass is not None:
            return self.mass
        return self.dataset.global_observables.get(node.name, stored.value)

    def is_constant(self, node: Node) -> bool:
        if isinstance(node, Constant) or node.name in self.global_observables:
            return True
        return self.snapshot.get(node.name, node).is_constant

    @cached_property
    def named_sets(self) -> Mapping[str, list[str]]:
        """The names of the variables and categories in each."""
        return {
            name: [node.name for node in nodes_in(stored) if isinstance(node, Variable | Category)]
            for name, stored in self.workspace.sets.items()
        }
