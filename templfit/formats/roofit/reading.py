"""What the readers of one workspace's channels share."""

from typing import Protocol

from templfit.formats.roofit.plain_constraints import WaitingConstraints
from templfit.formats.roofit.split import Split, StoredChannel
from templfit.formats.roofit.stored.choice import Choice
from templfit.formats.roofit.stored.nodes import Node
from templfit.formats.roofit.translation.translator import Translator
from templfit.formats.rootgraph.symbols import ModelSymbols
from templfit.formats.rootmodel import RootModel
from templfit.model.declaration import Declaration
from templfit.model.events import UnbinnedChannel


class Reading:
    def __init__(self, choice: Choice) -> None:
        split = Split(choice)
        self.choice = choice
        self.channels = split.channels
        self.constraints = WaitingConstraints(choice, split.constraints)
        self.model = RootModel()
        self.unbinned: list[UnbinnedChannel] = []
        self.translator = Translator(choice, measured=choice.global_observables.union(choice.dataset.variables))
        self.functions = self.translator.functions
        self.symbols = ModelSymbols(self.translator.graph, self.functions.variables, self.model)
        self.left_alone: set[str] = set()  # ROOT's names of the variables whose settings a reader has completed

    def root_name(self, variable: Node) -> str:
        """The name to declare a variable by. It then gets its stored value, range and flag at the end."""
        return self.functions.name(variable)

    def term(self, node: Node) -> str:
        """In our names: a number, a parameter or a named formula. What is new is declared."""
        return self.symbols.translated(self.translator.term(node))


class StructureReader(Protocol):
    """Turns the channels that one program wrote into samples and modifiers."""

    def add_channel(self, channel: StoredChannel) -> bool:
        """Whether it has added the channel. If not, it must leave no modifier or formula behind."""

    def finish(self) -> None:
        """Called once the channels are read and the variables have their stored state, if it has added any."""

    def finished(self, declaration: Declaration) -> Declaration:
        """The last word on the whole, if it has added any channel."""
