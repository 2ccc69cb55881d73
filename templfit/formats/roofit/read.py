"""One likelihood of a RooWorkspace as a declaration."""

from collections.abc import Callable

from templfit.base.errors import announce, located
from templfit.formats.roofit.combine.read import CombineReader
from templfit.formats.roofit.histfactory.read import HistFactoryReader
from templfit.formats.roofit.parameters import groups_of, state_variables
from templfit.formats.roofit.reading import Reading, StructureReader
from templfit.formats.roofit.split import StoredChannel
from templfit.formats.roofit.stored.choice import Choice
from templfit.formats.roofit.stored.nodes import Node
from templfit.formats.rootgraph.sharing import with_shared_pdfs_listed
from templfit.model.declaration import Declaration
from templfit.model.measurements import Correlation
from templfit.model.parts import UNLISTED

# Each channel is offered to these in turn. They go first, since they decide the names of parameters.
_STRUCTURE_READERS: tuple[Callable[[Reading], StructureReader], ...] = (CombineReader, HistFactoryReader)


def read_rooworkspace(choice: Choice) -> Declaration:
    reading = Reading(choice)
    readers, others = _read_structures(reading)
    if others:
        _read_graphs(reading, others)
    reading.constraints.add(reading.translator.constraints)
    cut = [] if readers else _cut_constraints(reading)  # A known structure has the constraints of its XML or its card.
    _settle_plain_constraints(reading, cut, are_cut=not readers)
    correlations = _finish_parameters(reading, readers, cut)

    pois = [reading.root_name(node) for node in choice.pois]
    declaration = reading.model.declaration([reading.symbols.measurement(choice.name, pois, correlations)])
    declaration = declaration.replace(unbinned=tuple(reading.unbinned) or UNLISTED)
    declaration = declaration.replace(groups=groups_of(reading, declaration))
    for reader in readers:
        declaration = reader.finished(declaration)
    announce(f"{choice.source}: {oddity}" for oddity in reading.functions.oddities)
    return with_shared_pdfs_listed(declaration)


def _read_structures(reading: Reading) -> tuple[list[StructureReader], list[StoredChannel]]:
    """The readers that have taken channels, and the channels that are left."""
    readers = []
    waiting = reading.channels
    for new_reader in _STRUCTURE_READERS:
        if not waiting:
            break
        reader = new_reader(reading)
        left = []
        for channel in waiting:
            with located(f"channel {channel.name!r}"):
                if not reader.add_channel(channel):
                    left.append(channel)
        if len(left) < len(waiting):
            readers.append(reader)
        waiting = left
    return readers, waiting


def _read_graphs(reading: Reading, channels: list[StoredChannel]) -> None:
    from templfit.formats.roofit.general import GeneralReader  # Templates alone do not wait for the code of pdfs.

    factors = [factor for channel in channels for factor in channel.factors]
    reading.translator.require_known([*factors, *_unusual_constraints(reading)])
    reader = GeneralReader(reading)
    for channel in channels:
        with located(f"channel {channel.name!r}"):
            reader.add_channel(channel)


def _unusual_constraints(reading: Reading) -> list[Node]:
    return [pdf for pdf in reading.constraints if not reading.constraints.readings(pdf)]


def _cut_constraints(reading: Reading) -> list[Node]:
    constraints = reading.constraints
    plain = (item for pdf in constraints for item in constraints.readings(pdf))
    return [item.pdf for item in plain if constraints.is_cut(item) and not reading.choice.is_constant(item.parameter)]


def _settle_plain_constraints(reading: Reading, cut: list[Node], are_cut: bool) -> None:
    """Those of single parameters that have no constraint so far."""
    model = reading.model
    for pdf in reading.constraints:
        if pdf in cut:
            continue
        for plain in reading.constraints.readings(pdf):
            root_name = reading.root_name(plain.parameter)
            if root_name not in model.components and reading.choice.is_constant(plain.parameter):
                continue
            name = reading.symbols.parameter(root_name)
            if name not in model.settings or model.settings[name].auxdata is not None:
                continue
            model.settings[name] = plain.applied_to(model.settings[name], are_cut)
            reading.constraints.settle(pdf)
            break


def _finish_parameters(reading: Reading, readers: list[StructureReader], cut: list[Node]) -> list[Correlation]:
    """The other constraints declare their variables, and can be read only once these have their stored state."""
    waiting = list(reading.constraints)
    if not waiting:
        _state_variables(reading, readers)
        return []
    from templfit.formats.roofit.constraints import OtherConstraints

    others = OtherConstraints(reading, waiting, cut)
    _state_variables(reading, readers)
    return others.apply()


def _state_variables(reading: Reading, readers: list[StructureReader]) -> None:
    state_variables(reading)
    for reader in readers:
        reader.finish()
