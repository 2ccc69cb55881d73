"""The stand-in for Combine's ModelBuilder."""

from dataclasses import dataclass
from pathlib import Path

from templfit.formats.datacard.physics.datacard import Datacard
from templfit.formats.datacard.physics.objects import Named, StandIn
from templfit.formats.datacard.physics.workspace import Workspace
from templfit.formats.datacard.symbols import Symbols


@dataclass
class Options(StandIn):
    """Those of text2workspace.py."""

    title = "options"

    mass: float
    fileName: str
    physOpt: list[str]
    verbose: int = 0
    bin: bool = True


class ModelBuilder(StandIn):
    title = "modelBuilder"

    def __init__(self, symbols: Symbols, options: Options, higgs_tables: Path | None) -> None:
        self.out = Workspace(symbols)
        self.DC = Datacard(symbols.card)
        self.options = options
        self.doModelBOnly = True
        self.higgs_tables = higgs_tables

    def factory_(self, statement: str) -> Named | None:
        return self.out.factory(statement)

    def doVar(self, statement: str) -> None:
        self.factory_(statement)

    def doExp(self, name: str, formula: str, arguments: str) -> None:
        self.factory_(f'expr::{name}("{formula}",{arguments})')

    def doObj(self, name: str, kind: str, arguments: str, ignoreExisting: bool = False) -> Named | None:
        return self.factory_(f"{kind}::{name}({arguments})")

    def doSet(self, name: str, members: str) -> None:
        self.out.defineSet(name, members)

    def doComment(self, text: str) -> None:
        """A workspace has no comments."""
