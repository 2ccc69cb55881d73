"""How a workspace is put together: a diagram, and which modifier acts on which sample."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from templfit.base.errors import shorten
from templfit.model.channels import Channel
from templfit.model.declared_model import DeclaredModel
from templfit.model.events import UnbinnedChannel

_MOST_BOXES = 40  # in a column; one more stands for the rest
# In pixels.
_ROW = 26
_BOX_WIDTH = 250
_GAP = 110
_HEADING = 30


class _Use(NamedTuple):
    """What acts on one sample, or on one part of a channel's pdf."""

    channel: str
    sample: str
    kinds: dict[str, list[str]]  # by the name of a modifier or parameter


class Matrix(NamedTuple):
    name: str  # of the channel
    samples: list[str]
    rows: list[tuple[str, list[str]]]  # for each modifier, what it is on each sample


class Box(NamedTuple):
    x: int
    y: int
    text: str
    title: str  # the text in full
    column: int


class Diagram(NamedTuple):
    boxes: list[Box]
    lines: list[tuple[int, int, int, int]]
    height: int
    box: int = _BOX_WIDTH
    gap: int = _GAP


def _uses(workspace: DeclaredModel) -> Iterator[_Use]:
    for channel in workspace.channels:
        yield from _binned_uses(workspace, channel)
    for unbinned in workspace.unbinned_channels:
        yield from _unbinned_uses(workspace, unbinned)


def _parameters_among(names: Iterable[str], workspace: DeclaredModel, channel: Channel | UnbinnedChannel) -> list[str]:
    declared = workspace.declared
    known = (name for name in names if name in declared.components or name in declared.formulas)
    return [name for name in known if name not in channel.observable_names]


def _binned_uses(workspace: DeclaredModel, channel: Channel) -> Iterator[_Use]:
    for sample in channel.samples:
        kinds = defaultdict(list)
        for modifier in sample.modifiers:
            kinds[modifier.name].append(modifier.kind)
        if sample.pdf is not None:
            for name in _parameters_among(sample.pdf.names, workspace, channel):
                kinds[name].append("shape")
        yield _Use(channel.name, sample.name, kinds)


def _unbinned_uses(workspace: DeclaredModel, channel: UnbinnedChannel) -> Iterator[_Use]:
    pdf = channel.pdf
    is_sum = pdf.kind == "sum"
    amounts = pdf.terms if is_sum else ()
    for position, part in enumerate(pdf.children if is_sum else [pdf]):
        kinds = defaultdict(list)
        for name in _parameters_among(part.names, workspace, channel):
            kinds[name].append("shape")
        in_amount = amounts[position].formula.names if position < len(amounts) else []
        for name in _parameters_among(in_amount, workspace, channel):
            kinds[name].append("yield")
        yield _Use(channel.name, part.name or f"{part.kind} {position + 1}", kinds)


def matrices(workspace: DeclaredModel) -> list[Matrix]:
    """One for each channel."""
    channels: dict[str, dict[str, _Use]] = defaultdict(dict)
    for use in _uses(workspace):
        channels[use.channel][use.sample] = use
    found = []
    for channel, uses in channels.items():
        names = sorted({name for use in uses.values() for name in use.kinds})
        rows = [(name, [" + ".join(use.kinds.get(name, ())) for use in uses.values()]) for name in names]
        found.append(Matrix(channel, list(uses), rows))
    return found


def diagram(workspace: DeclaredModel) -> Diagram:
    """Boxes in three columns, for the kinds of modifier, the samples and the channels, with the lines between them."""
    uses = list(_uses(workspace))
    names_by_kind: dict[str, set[str]] = defaultdict(set)
    acting: set[tuple[str, str]] = set()  # a kind, on a sample
    for use in uses:
        for name, kinds in use.kinds.items():
            for kind in [f"POI {name}"] if name in workspace.pois else kinds:
                names_by_kind[kind].add(name)
                acting.add((kind, use.sample))
    kind_texts = {
        kind: kind if kind.startswith("POI ") else f"{kind} ({len(names)})"
        for kind, names in sorted(names_by_kind.items())
    }
    columns: Sequence[Mapping[str, str]] = [
        kind_texts,
        {use.sample: use.sample for use in uses},
        {use.channel: use.channel for use in uses},
    ]
    height = _ROW * min(max(map(len, columns)), _MOST_BOXES + 1)
    kind_boxes, sample_boxes, channel_boxes = (_boxes(texts, column, height) for column, texts in enumerate(columns))
    lines = {_line(kind_boxes[kind], sample_boxes[sample]) for kind, sample in acting}
    lines |= {_line(sample_boxes[use.sample], channel_boxes[use.channel]) for use in uses}
    boxes = dict.fromkeys([*kind_boxes.values(), *sample_boxes.values(), *channel_boxes.values()])
    return Diagram(list(boxes), sorted(lines), height + _HEADING + 4)


def _boxes(texts: Mapping[str, str], column: int, height: int) -> dict[str, Box]:
    """By name, spread over the height."""
    step = height / min(max(len(texts), 1), _MOST_BOXES + 1)
    x = column * (_BOX_WIDTH + _GAP) + 1
    boxes = {}
    for position, (name, text) in enumerate(texts.items()):
        title = text if position < _MOST_BOXES else f"{len(texts) - _MOST_BOXES} more"
        y = round(_HEADING + step * (min(position, _MOST_BOXES) + 0.5))
        boxes[name] = Box(x, y, shorten(title, 32), title, column)
    return boxes


def _line(left: Box, right: Box) -> tuple[int, int, int, int]:
    return left.x + _BOX_WIDTH, left.y, right.x, right.y
