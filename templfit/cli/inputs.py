"""The flags that say which workspace to read."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from functools import wraps
from typing import TypedDict, Unpack, cast

import click

import templfit
from templfit.cli.flags import Flags, Returned, Verb, texts_by_name


class CardFlags(TypedDict, total=False):
    mass: float | None
    maps: Sequence[str]
    keywords: Mapping[str, str]
    physics_model: str | None
    physics_options: Sequence[str]
    higgs_tables: str | None


class PartFlags(TypedDict, total=False):
    workspace: str | None
    pdf: str | None
    dataset: str | None
    snapshot: str | None


class LoadFlags(CardFlags, PartFlags, total=False):
    patches: Sequence[str]
    measurement: str | None
    mounts: Mapping[str, str]


card_flags = Flags(
    click.option("--mass", type=float, help="The value of $MASS in a datacard, and of MH."),
    click.option("--map", "maps", multiple=True, help="A multiSignalModel map: '.*/ggH:r_ggH[1,0,10]'."),
    click.option(
        "--keyword",
        "keywords",
        multiple=True,
        callback=texts_by_name,
        metavar="WORD=VALUE",
        help="Another $WORD of a datacard.",
    ),
    click.option("-P", "--physics-model", metavar="MODULE:OBJECT", help="A physics model of Combine, which is run."),
    click.option("--PO", "physics_options", multiple=True, metavar="TEXT", help="An option of it, or else a map."),
    click.option("--higgs-tables", metavar="FOLDER", help="Combine's data/lhc-hxswg, for models that need it."),
)
_source_flags = Flags(
    click.argument("source", metavar="INPUT", default="-"),
    click.option("-p", "--patch", "patches", multiple=True, metavar="FILE", help="A JSON patch to apply."),
)
part_flags = Flags(
    click.option("--workspace", metavar="NAME", help="The RooWorkspace to take from a ROOT file."),
    click.option("--pdf", metavar="NAME", help="The pdf to take from a RooWorkspace or an HS3 file."),
    click.option("--dataset", metavar="NAME", help="The data set to take from it."),
    click.option("--snapshot", metavar="NAME", help="Its stored values to start from."),
)
measurement_flag = click.option("--measurement", help="The measurement, by default the first; or the ModelConfig.")


load_flags = Flags(_source_flags, measurement_flag, card_flags, part_flags)


def require_input(source: str) -> None:
    if source == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise click.UsageError("Give an INPUT file, or pipe one in.")


def taken_card_flags(flags: dict[str, object]) -> CardFlags:
    """Takes them out of the others."""
    return cast(CardFlags, {name: flags.pop(name) for name in CardFlags.__annotations__})


def taken_part_flags(flags: dict[str, object]) -> PartFlags:
    return cast(PartFlags, {name: flags.pop(name) for name in PartFlags.__annotations__})


def load(source: str, **flags: Unpack[LoadFlags]) -> templfit.Workspace:
    require_input(source)
    return templfit.load(source, **flags)


def _loading(verb: Verb[Returned]) -> Verb[Returned]:
    @wraps(verb)
    def with_workspace(
        source: str,
        patches: Sequence[str],
        measurement: str | None = None,
        **rest: object,
    ) -> Returned:
        card = taken_card_flags(rest)
        part = taken_part_flags(rest)
        return verb(workspace=load(source, patches=patches, measurement=measurement, **card, **part), **rest)

    return with_workspace


def takes_workspace(verb: Verb[Returned]) -> Verb[Returned]:
    """Gives the verb a ``workspace``."""
    return load_flags(_loading(verb))


def edits_workspace(verb: Verb[Returned]) -> Verb[Returned]:
    """The same, for a verb that has a --measurement flag of its own."""
    return Flags(_source_flags, card_flags, part_flags)(_loading(verb))
