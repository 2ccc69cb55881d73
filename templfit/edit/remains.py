"""What is left of the formulas, settings, correlations and groups once parts of the channels are gone."""

from collections.abc import Mapping, Sequence

from templfit.base.errors import InputError
from templfit.edit.editing import AnyChannel, listed_like, modifiers_of, names_of, overlaid, used_names, with_components
from templfit.model.declaration import NamedFormula
from templfit.model.declared_model import DeclaredModel
from templfit.model.measurements import Correlation, Measurement, Setting
from templfit.model.parameters import ParameterSet
from templfit.model.parts import Numbers
from templfit.model.settings import setting_of

Groups = Mapping[str, tuple[str, ...]]


class Remains:
    """``channels`` are what is left of those of ``original``, and ``kept_bins`` has the bins of each binned one."""

    def __init__(
        self, original: DeclaredModel, channels: Sequence[AnyChannel], kept_bins: Mapping[str, list[int]]
    ) -> None:
        self._original = original
        self._kept_bins = kept_bins
        self.formulas = _needed_formulas(original, channels)
        self._used = used_names(channels, self.formulas)
        self._vanished = used_names(original.all_channels, original.declaration.formulas) - self._used
        self._vanished -= set(names_of(self.formulas))
        # These have lost the modifiers that declared them, but a formula or a pdf still uses them.
        lost = set(names_of(modifiers_of(original.all_channels))).difference(names_of(modifiers_of(channels)))
        self._orphans = sorted(lost.intersection(self._used, original.declared.sets))
        for channel, plan in original.declared.bin_errors.items():
            if channel not in kept_bins:
                self._vanished.update(parameter.name for parameter in plan.parameters)
        self._components = self._kept_components(channels)

    def of_measurement(self, measurement: Measurement) -> Measurement:
        config = measurement.config
        correlated = {name for block in config.correlations for name in block.parameters}
        for name in sorted(self._used.union(self._original.pois, correlated)):
            self._refuse_if_renumbered(name)
        settings = [self._of_setting(setting) for setting in config.parameters if setting.name not in self._vanished]
        if self._orphans:
            settings = self._with_orphans(settings, measurement)
        blocks = filter(None, map(self._of_correlation, config.correlations))
        config = config.replace(parameters=tuple(settings), correlations=listed_like(config.correlations, blocks))
        return measurement.replace(config=config)

    def of_groups(self, groups: Groups | None) -> Groups | None:
        if groups is None:
            return None
        return {group: self._surviving(members) for group, members in groups.items()}

    def _with_orphans(self, settings: Sequence[Setting], measurement: Measurement) -> list[Setting]:
        """Their settings must now state what their modifiers gave them."""
        sets = self._original.with_measurement(measurement.name).declared.sets
        by_name = {setting.name: setting for setting in settings}
        for name in self._orphans:
            if not sets[name].per_bin:
                by_name[name] = overlaid(by_name.get(name, Setting(name=name)), setting_of(sets[name]))
        return list(by_name.values())

    def _surviving(self, names: Sequence[str]) -> tuple[str, ...]:
        return tuple(name for name in names if name not in self._vanished)

    def _kept_components(self, channels: Sequence[AnyChannel]) -> dict[str, list[int]]:
        """For each per-bin parameter that is still used, the old positions of the components that it keeps."""
        per_bin = {name: parameter for name, parameter in self._original.declared.sets.items() if parameter.per_bin}
        users: dict[str, set[str]] = {}
        for channel in channels:
            for modifier in modifiers_of([channel]):
                if modifier.name in per_bin:
                    users.setdefault(modifier.name, set()).add(channel.name)
        return {name: self._components_in(sorted(users[name]), per_bin[name]) for name in users}

    def _components_in(self, channels: Sequence[str], parameter: ParameterSet) -> list[int]:
        if parameter.offsets:
            return [parameter.offsets[name] + position for name in channels for position in self._kept_bins[name]]
        shared = self._kept_bins[channels[0]]
        if any(self._kept_bins[name] != shared for name in channels):
            cause = f"the {parameter.types[0]} {parameter.name!r} is shared, so its channels must lose the same bins"
            raise InputError(f"{self._original.source}: {cause}")
        return shared

    def _refuse_if_renumbered(self, name: str) -> None:
        """A label such as stat[1] must go on meaning the same bin."""
        base, _, number = name.removesuffix("]").rpartition("[")
        if name in self._original.declared.sets or base not in self._components or not number.isdecimal():
            return
        kept = self._components[base]
        position = int(number)
        if position >= len(kept) or kept[position] != position:
            cause = f"{name!r} is used by its number, which would change; mask the bins instead"
            raise InputError(f"{self._original.source}: {cause}")

    def _of_setting(self, setting: Setting) -> Setting:
        if setting.name not in self._components:
            return setting
        return with_components(setting, self._components[setting.name])

    def _of_correlation(self, block: Correlation) -> Correlation | None:
        """What is left of a joint constraint is the marginal of the rest."""
        sets = self._original.declared.sets
        rows: list[int] = []
        start = 0
        for name in block.parameters:
            size = sets[name].size if name in sets else 1
            if name not in self._vanished:
                rows += [start + component for component in self._components.get(name, range(size))]
            start += size
        if not rows:
            return None
        if isinstance(block.correlation, tuple):
            block = block.replace(correlation=_submatrix(block.correlation, rows))
        if block.covariance:
            block = block.replace(covariance=_submatrix(block.covariance, rows))
        return block.replace(parameters=self._surviving(block.parameters))


def _needed_formulas(original: DeclaredModel, channels: Sequence[AnyChannel]) -> tuple[NamedFormula, ...]:
    """Those that the channels still use, and those that no channel ever used, since they name derived quantities."""
    declared = original.declared
    formulas = original.declaration.formulas
    if not formulas:
        return formulas
    _, used_before = declared.behind(used_names(original.all_channels))
    derived = declared.formulas.keys() - used_before
    _, used_after = declared.behind(used_names(channels) | derived)
    needed = set(used_after)
    return tuple(formula for formula in formulas if formula.name in needed)


def _submatrix(matrix: Sequence[Numbers], rows: Sequence[int]) -> tuple[Numbers, ...]:
    return tuple(tuple(matrix[row][column] for column in rows) for row in rows)
