"""HistFactory as ROOT builds it, which XML and HS3 share: its parameter names, gammas and settings."""

import itertools
from collections.abc import Collection, Sequence

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.base.jsontext import Document
from templfit.base.lists import one_or_list
from templfit.formats.aliases import Modifiers
from templfit.model.declaration import TEMPLFIT_VERSION
from templfit.model.parameters import OPEN_RANGE


def gamma_names(stem: str, shape: Sequence[int]) -> list[str]:
    """ROOT's names for per-bin parameters, in the order of our bins."""
    return [f"gamma_{stem}_bin_{'_'.join(map(str, index))}" for index in itertools.product(*map(range, shape))]


class RootModel:
    """Collects a workspace document. Parameters get pyhf's names, and can be found by ROOT's."""

    def __init__(self) -> None:
        self.formulas: dict[str, str] = {}
        self.modifiers = Modifiers(self.formulas)
        self.settings: dict[str, Document] = {}
        self.components: dict[str, tuple[str, int]] = {}
        self.channels: list[Document] = []
        self.observations: list[Document] = []
        self._shape_uses: dict[str, list[tuple[Document, Document, Array]]] = {}

    def declare(self, root_names: Sequence[str], preferred: str, **setting: object) -> str:
        """Our name for a parameter or a set of gammas. The first declaration holds."""
        if root_names[0] in self.components:
            name = self.components[root_names[0]][0]
            if [self.components.get(root) for root in root_names] != [
                (name, k) for k in range(len(self.settings[name]["inits"]))
            ]:
                raise InputError(f"{preferred!r} is shared between unequal sets of bins")
            return name
        candidates = itertools.chain([preferred, root_names[0]], (f"{preferred}_{k}" for k in itertools.count(2)))
        name = next(name for name in candidates if name not in self.settings and name not in self.formulas)
        self.settings[name] = {"name": name, **setting, "fixed": setting.get("fixed", [False] * len(root_names))}
        self.components.update({root: (name, k) for k, root in enumerate(root_names)})
        return name

    def systematic(self, root_name: str) -> str:
        name = root_name.removeprefix("alpha_")
        return self.declare([root_name], name, inits=[0.0], bounds=[[-5.0, 5.0]], **OPEN_RANGE)

    def _gamma_setting(self, widths: Array, constraint: str, threshold: float) -> Document:
        usable = widths > 0
        return {
            "inits": [1.0] * len(widths),
            "bounds": [[0.0, high] for high in np.where(usable, 1 + 5 * widths, 10.0).tolist()],
            "open_above": True,
            "fixed": (~usable | (widths < threshold)).tolist(),
            "constraint": constraint,
        }

    def add_staterror(
        self,
        channel: str,
        carriers: list[tuple[Document, Array]],
        root_names: list[str],
        constraint: str,
        threshold: float,
    ) -> None:
        """``carriers`` are samples with their absolute errors."""
        total = np.sum([sample["data"] for sample, _ in carriers], axis=0)
        error = np.sqrt(np.sum([errors**2 for _, errors in carriers], axis=0))
        widths = np.divide(error, np.abs(total), out=np.zeros(len(total)), where=total != 0)
        name = self.declare(root_names, f"staterror_{channel}", **self._gamma_setting(widths, constraint, threshold))
        for sample, errors in carriers:
            self.modifiers.attach(sample, name, "staterror", np.abs(errors).tolist())

    def add_shapesys(self, sample: Document, name: str, root_names: list[str], widths: Array, constraint: str) -> None:
        """``widths`` are relative. It stays a constrained shapefactor unless it turns out to be one sample's own."""
        setting = self._gamma_setting(widths, constraint, 0.0) | {"sigmas": np.where(widths > 0, widths, 1.0).tolist()}
        name = self.declare(root_names, name, **setting)
        self.modifiers.attach(sample, name, "shapefactor")
        self._shape_uses.setdefault(name, []).append((sample, sample["modifiers"][-1], widths))

    def add_shapefactor(
        self, sample: Document, name: str, root_names: list[str], inits: list[float], fixed: bool
    ) -> None:
        bounds = [[0.0, max(1000.0, init)] for init in inits]
        name = self.declare(root_names, name, inits=inits, bounds=bounds, fixed=[fixed] * len(inits), open_above=True)
        self.modifiers.attach(sample, name, "shapefactor")

    def add_channel(self, name: str, samples: list[Document], counts: Array, edges: Sequence[Array]) -> None:
        for sample in samples:
            if any(modifier["type"] == "histosys" for modifier in sample["modifiers"]):
                sample["floor"] = 0.0
        self.channels.append({"name": name, "samples": samples, "axes": [{"edges": axis.tolist()} for axis in edges]})
        self.observations.append({"name": name, "data": counts.tolist()})

    def adjust(self, root_name: str, key: str, value: object) -> None:
        name, index = self.components[root_name]
        self.settings[name][key][index] = value

    def state_bounds(self, name: str, ranges: Sequence[Sequence[float | None]]) -> None:
        """Replace default bounds by those that the input states for each component. None states nothing."""
        setting = self.settings[name]
        for side, key in enumerate(("open_below", "open_above")):
            stated = [ends[side] for ends in ranges]
            if all(end is None for end in stated):
                continue
            # A side is open for all components or for none, so the others lose their default bound.
            was_open = setting.pop(key, False)
            for bounds, end in zip(setting["bounds"], stated, strict=True):
                if end is not None or was_open:
                    bounds[side] = end

    def label(self, root_name: str) -> str:
        name, index = self.components.get(root_name, (root_name, 0))
        return f"{name}[{index}]" if root_name.startswith("gamma_") and name != root_name else name

    def measurement(self, name: str, pois: Sequence[str], in_pdfs: Collection[str] = ()) -> Document:
        for set_name, [(sample, modifier, widths), *others] in self._shape_uses.items():
            if not others and (np.array(sample["data"])[widths > 0] != 0).all():
                modifier.update(type="shapesys", data=(widths * np.abs(sample["data"])).tolist())
                del self.settings[set_name]["sigmas"]
        used, settings = self.modifiers.used_names(), []
        for setting in (setting for key, setting in self.settings.items() if key in used or key in in_pdfs):
            fixed = setting.pop("fixed")
            settings.append({**setting, **({"fixed": all(fixed) or fixed} if any(fixed) else {})})
        labels = [self.label(poi) for poi in pois]
        return {"name": name, "config": {"poi": one_or_list(labels), "parameters": settings}}

    def document(self, measurements: list[Document]) -> Document:
        parts = {"channels": self.channels, "observations": self.observations, "measurements": measurements}
        return {**parts, **self.modifiers.formula_list(), "version": TEMPLFIT_VERSION}
