"""The stored state of a workspace's variables as the settings of parameters."""

import math

from templfit.formats.roofit.reading import Reading
from templfit.formats.roofit.stored.nodes import Variable, labels_of
from templfit.formats.rootgraph.variables import Range
from templfit.model.declaration import Declaration
from templfit.model.measurements import Bounds

_SAME_END = 1e-6  # A default range may have been worked out in single precision.


def state_variables(reading: Reading) -> None:
    """Values, ranges, flags and labels. A parameter that is no variable of the file stays as it is declared."""
    model = reading.model
    variables = reading.functions.variables
    stored = [root_name for root_name in variables.values if root_name in model.components]
    stored = [root_name for root_name in stored if root_name not in reading.left_alone]
    ranges: dict[str, list[Bounds]] = {}
    for root_name, component in model.components.items():
        ranges.setdefault(component.name, []).append(tuple(_stated_range(reading, root_name)))
    for name, listed in ranges.items():
        model.state_bounds(name, listed)
    model.set_starts({root_name: variables.start(root_name) for root_name in stored})
    model.set_fixed([root_name for root_name in stored if root_name in variables.constants])
    model.set_fixed([root_name for root_name in stored if root_name not in variables.constants], False)
    for root_name in stored:
        name = model.components[root_name].name
        node = reading.functions.leaves[root_name]
        if model.size(name) == 1 and isinstance(node, Variable) and (labels := labels_of(node)):
            model.change(name, **labels)


def _stated_range(reading: Reading, root_name: str) -> Range:
    """Without the ends that the writer of the file only implied: those that equal a default that gives way."""
    variables = reading.functions.variables
    if root_name in reading.left_alone or not variables.knows(root_name):
        return Range()
    low, high = variables.range(root_name)
    start = variables.start(root_name)
    if root_name in variables.constants and (low == high or start != Range(low, high).nearest_to(start)):
        return Range()
    name, position = reading.model.components[root_name]
    setting = reading.model.settings[name]
    default_low, default_high = setting.bounds[position] if setting.bounds else (None, None)
    return Range(
        None if setting.open_below and _is_same(low, default_low) else low,
        None if setting.open_above and _is_same(high, default_high) else high,
    )


def _is_same(end: float | None, default: float | None) -> bool:
    return end is not None and default is not None and math.isclose(end, default, rel_tol=_SAME_END)


def groups_of(reading: Reading, declaration: Declaration) -> dict[str, tuple[str, ...]] | None:
    """The named sets that hold floating parameters."""
    components = reading.model.components
    constants = reading.functions.variables.constants
    kept = {setting.name for setting in declaration.measurements[0].config.parameters}
    groups = {}
    for group, members in reading.choice.named_sets.items():
        floating = [components[name].name for name in members if name in components and name not in constants]
        if names := tuple(dict.fromkeys(name for name in floating if name in kept)):
            groups[group] = names
    return groups or None
