"""The parameters of text2workspace's output, with the settings and groups that its card gives."""

import math
from collections.abc import Iterable, Mapping

from templfit.base.errors import InputError
from templfit.expression import parse
from templfit.formats.roofit.combine.ranges import with_implied_range_open, with_untruncated_side_open
from templfit.formats.roofit.reading import Reading
from templfit.formats.roofit.stored.nodes import Category, Node, Variable, nodes_in
from templfit.model.declaration import Declaration
from templfit.model.measurements import Setting
from templfit.model.modifiers import NormSys
from templfit.model.parameters import ParameterSet

_GROUP_PREFIX = "group_"
_MC_STATS_GROUP = "autoMCStats"  # It comes with auto_mc_stats.
_BOOKKEEPING = ("ModelConfig", "POI", "nuisances", "globalObservables", "observables")  # how these sets' names start
_SAME_END = 1e-3  # Combine finds the range of a count from a quantile that has few digits.


class Parameters:
    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self._names: dict[Node, str] = {}
        self._starts: dict[str, float] = {}
        self._of_bin_errors: list[Setting] = []

    def name_of(self, node: Node) -> str:
        """Ours, for a variable or a function. What is new is declared."""
        if node not in self._names:
            symbols = self.reading.symbols
            declare = symbols.parameter if isinstance(node, Variable | Category) else symbols.named
            self._names[node] = declare(self.reading.root_name(node))
        return self._names[node]

    def starts(self) -> Mapping[str, float]:
        """Of the parameters and named formulas so far."""
        model = self.reading.model
        for name in model.settings.keys() - self._starts.keys():
            self._starts[name] = (model.settings[name].inits or (0.0,))[0]
        for name, text in model.formulas.items():  # Each follows those that it uses.
            if name not in self._starts and all(used in self._starts for used in parse(text).names):
                self._starts[name] = float(parse(text).evaluate(self._starts))
        return self._starts

    def settle_flat_priors(self) -> None:
        """Those of lnU, unif and shapeU lines, and of flatParam with a prior."""
        reading = self.reading
        for pdf in reading.constraints:
            if pdf.root_class != "RooUniform" or not pdf.name.endswith("_Pdf"):
                continue
            candidates = (item for server in pdf.servers for item in (server, *server.servers))
            for variable in candidates:
                if isinstance(variable, Variable) and pdf.name == f"{variable.name}_Pdf":
                    reading.model.change(self.name_of(variable), constraint="uniform")
                    reading.constraints.settle(pdf)

    def add_bin_errors(self, planned: Iterable[ParameterSet], variables: Mapping[str, Variable]) -> None:
        """Each gets a setting only for what differs from the plan, as after a fit."""
        for item in planned:
            changes = self._stored_state(item, variables[item.name]) | self._stored_constraint(item)
            if changes:
                self._of_bin_errors.append(Setting(name=item.name).replace(**changes))

    def _stored_state(self, item: ParameterSet, variable: Variable) -> dict[str, object]:
        choice = self.reading.choice
        changes: dict[str, object] = {}
        if (value := choice.value(variable)) != item.inits[0]:
            changes["inits"] = (value,)
        if choice.is_constant(variable):
            changes["fixed"] = True
        low, high = variable.range
        is_count = item.constraint == "poisson"  # Ours starts at 0.
        if not (math.isclose(high, item.high[0], rel_tol=_SAME_END) and (is_count or low == item.low[0])):
            changes["bounds"] = (tuple(end if math.isfinite(end) else None for end in (low, high)),)
        return changes

    def _stored_constraint(self, item: ParameterSet) -> dict[str, object]:
        constraints = self.reading.constraints
        stored = constraints.of(item.name)
        if stored is None:
            return {"constraint": "none"}
        if stored.kind != item.constraint or stored.scale != 1:
            raise InputError(f"{stored.pdf!r} is not the constraint that autoMCStats gives {item.name!r}")
        constraints.settle(stored.pdf)
        return {} if stored.measured == item.auxdata[0] else {"auxdata": (stored.measured,)}

    def finished(self, declaration: Declaration) -> Declaration:
        (measurement,) = declaration.measurements
        samples = [sample for channel in declaration.channels for sample in channel.samples]
        systematics = {name for sample in samples for name in (*sample.norms.names, *sample.shapes.names)}
        normsys = (modifier for sample in samples for modifier in sample.of_kind(NormSys))
        linear = {modifier.name for modifier in normsys if modifier.interpolation == "linear"}
        held = self._categories_that_stay()
        settings = []
        for stored in measurement.config.parameters:
            setting = stored.replace(fixed=True) if stored.name in held else stored
            if setting.name in systematics and setting.constraint is None:
                setting = setting.replace(constraint="none")
            if setting.name in linear and setting.constraint == "gaussian":
                setting = with_untruncated_side_open(setting)
            settings.append(with_implied_range_open(setting, self._is_systematic(setting.name, systematics)))
        config = measurement.config.replace(parameters=(*settings, *self._of_bin_errors))
        groups = self._groups({setting.name for setting in settings})
        return declaration.replace(measurements=(measurement.replace(config=config),), groups=groups or None)

    def _is_systematic(self, name: str, in_modifiers: set[str]) -> bool:
        """Whether a lnN or a shape line has made it. Combine flags those, but did not always."""
        variable = self.reading.functions.leaves.get(name)
        return name in in_modifiers or (variable is not None and "optimizeBounds" in variable.flags)

    def _categories_that_stay(self) -> set[str]:
        """Combine chooses only for those that the card lists as discrete."""
        listed = self.reading.choice.workspace.objects.get("discreteParams")
        if listed is None or not listed.has("_list"):
            return set()
        categories = {name for name, leaf in self.reading.functions.leaves.items() if isinstance(leaf, Category)}
        return categories.difference(node.name for node in nodes_in(listed))

    def _groups(self, parameters: set[str]) -> dict[str, tuple[str, ...]]:
        groups = {}
        for name, members in self.reading.choice.named_sets.items():
            kept = tuple(member for member in members if member in parameters)
            group = name.removeprefix(_GROUP_PREFIX)
            if kept and group != _MC_STATS_GROUP and not name.startswith(_BOOKKEEPING):
                groups[group] = kept
        return groups
