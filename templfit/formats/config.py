"""Building a workspace from a declarative config over ROOT histograms or trees."""

import glob
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from templfit.base import jsontext
from templfit.base.errors import InputError, located
from templfit.base.files import PathLike, read_text
from templfit.base.jsontext import Document
from templfit.base.lists import as_list
from templfit.base.schema import check_schema
from templfit.edit.builder import Builder
from templfit.edit.editing import matching
from templfit.edit.histograms import Histogram, from_any
from templfit.formats.events import fill
from templfit.formats.rootfile import RootFiles
from templfit.formats.sources import read_json
from templfit.model.declared_model import DeclaredModel


def read_config(config: PathLike | Mapping[str, Any]) -> DeclaredModel:
    """Paths in the config are taken from its own folder."""
    is_file = isinstance(config, str | os.PathLike)
    if isinstance(config, str | os.PathLike) and Path(config).suffix == ".toml":
        try:
            spec, source = jsontext.private_copy(tomllib.loads(read_text(config)), str(config)), str(config)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"{config}: not valid TOML: {error}") from None
    else:
        spec, source = read_json(config, "the config")
    check_schema(spec, "build", source)
    with RootFiles() as files:
        return _Build(spec, source, Path(str(config)).parent if is_file else Path(), files).workspace()


def _picked(spec: Document, *keys: str) -> Document:
    return {key: spec[key] for key in keys if key in spec}


class _Build:
    def __init__(self, spec: Document, source: str, folder: Path, files: RootFiles) -> None:
        self.spec, self.source, self.folder, self.files = spec, source, folder, files
        self.builder = Builder(source=source, **_picked(spec, "poi", "overflow"))

    def _chosen(self, item: Document, key: str) -> set[str]:
        return matching(
            item.get(key, "*"), (other["name"] for other in self.spec[key]), key.removesuffix("s"), self.source
        )

    def workspace(self) -> DeclaredModel:
        spec, builder = self.spec, self.builder
        for channel in spec["channels"]:
            data = self._histogram(channel, {"name": "data", **spec["data"]}) if "data" in spec else None
            builder.add_channel(
                channel["name"], data, **_picked(channel, "rebin", "overflow", "label", "axis_label", "unit")
            )
            for sample in (sample for sample in spec["samples"] if channel["name"] in self._chosen(sample, "channels")):
                options = _picked(sample, "normfactors", "mc_stats", "label", "group")
                builder.add_sample(channel["name"], sample["name"], self._histogram(channel, sample), **options)
        for systematic in spec.get("systematics", []):
            self._add_systematic(systematic)
        for setting in spec.get("parameters", []):
            builder.set_parameter(**setting)
        return builder.declared_model()

    def _add_systematic(self, item: Document) -> None:
        if ("up" in item) == ("normsys" in item):
            raise InputError(f"{self.source}: systematic {item['name']!r}: give either 'normsys' or 'up'")
        if "normsys" in item:
            return self.builder.add_normsys(item["name"], **item["normsys"], **_picked(item, "channels", "samples"))
        pairs = [
            (channel, sample)
            for channel in self.spec["channels"]
            for sample in self.spec["samples"]
            if sample["name"] in self._chosen(item, "samples")
            and channel["name"] in self._chosen(item, "channels") & self._chosen(sample, "channels")
        ]
        if not pairs:
            raise InputError(f"{self.source}: systematic {item['name']!r}: none of its samples is in its channels")
        for channel, sample in pairs:
            up, down = (
                self._histogram(channel, sample, item[side], item["name"]) if side in item else None
                for side in ("up", "down")
            )
            self.builder.add_variation(
                channel["name"],
                sample["name"],
                item["name"],
                up,
                down,
                **_picked(item, "symmetrise", "smooth", "split"),
            )
        return None

    def _histogram(
        self, channel: Document, sample: Document, change: Document | None = None, systematic: str = ""
    ) -> Histogram:
        """A variation's keys replace the sample's, which replace the channel's variable and the top level's keys."""
        own = {
            **_picked(self.spec, "file", "histogram", "tree"),
            **_picked(channel, "variable"),
            **sample,
            **(change or {}),
        }

        def filled(text: str) -> str:
            return (
                text.replace("{channel}", channel["name"])
                .replace("{sample}", sample["name"])
                .replace("{systematic}", systematic)
            )

        place = f"{self.source}: channel {channel['name']!r}, sample {sample['name']!r}"
        with located(place + f", systematic {systematic!r}" * bool(systematic)):
            if "file" not in own or ("tree" in own) == ("histogram" in own):
                raise InputError("give a 'file', and either a 'histogram' or a 'tree'")
            patterns = [filled(text) for text in as_list(own["file"])]
            paths = [
                self.folder / name
                for text in patterns
                for name in sorted(glob.glob(text, root_dir=self.folder)) or [text]
            ]
            paths = list({path.resolve(): path for path in paths}.values())
            if "tree" in own:
                return self._from_events(
                    [self.files.get(path, filled(own["tree"]), "tree") for path in paths], channel, own
                )
            if unused := _picked(own, "weight", "selection") | _picked(channel, "selection"):
                raise InputError(f"{min(unused)!r} cannot be applied to a histogram")
            return _added([from_any(self.files.get(path, filled(own["histogram"]))) for path in paths])

    def _from_events(self, trees: list[Any], channel: Document, own: Document) -> Histogram:
        variables, edges = as_list(own.get("variable", [])), channel.get("edges", [])
        axes = [np.array(axis, float) for axis in (edges if edges and isinstance(edges[0], list) else [edges])]
        if len(variables) != len(axes) or any(len(axis) < 2 or (np.diff(axis) <= 0).any() for axis in axes):
            raise InputError(
                "a channel that is filled from trees needs a 'variable' and increasing 'edges' for each axis"
            )
        selections = [item["selection"] for item in (channel, own) if "selection" in item]
        return fill(trees, variables, axes, selections, [own[key] for key in ("weight", "reweight") if key in own])


def _added(parts: list[Histogram]) -> Histogram:
    first = parts[0]
    if any(
        len(part.edges) != len(first.edges) or not all(map(np.array_equal, part.edges, first.edges)) for part in parts
    ):
        raise InputError("the files' histograms have different bins")
    variances = [part.variances for part in parts if part.variances is not None]
    total = np.sum(variances, axis=0) if len(variances) == len(parts) else None
    return Histogram(np.sum([part.values for part in parts], axis=0), total, first.edges, first.labels)
