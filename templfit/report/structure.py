"""How a workspace is put together: a diagram, and which modifier acts on which sample."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from templfit.base.errors import shorten
from templfit.base.jsontext import Document
from templfit.model.declared_model import DeclaredModel
from templfit.model.pdf_trees import names_in, parts_of

_MOST_NODES, _STEP, _WIDTH, _GAP = 40, 26, 250, 110


def _uses(workspace: DeclaredModel) -> Iterator[tuple[str, str, dict[str, list[str]]]]:
    """The channel, the sample or part of its pdf, and the kinds of modifier by name."""
    for channel in workspace.channel_specs:
        observables = {item.get("name") for item in channel.get("observables") or channel.get("axes", [])}
        pdf = channel.get("pdf", {})
        parts = parts_of(pdf) if pdf.get("type") == "sum" else [pdf]
        for k, sample in enumerate(channel.get("samples") or parts):
            kinds, own = defaultdict(list), sample.get("pdf", {}) if "modifiers" in sample else sample
            for modifier in sample.get("modifiers", ()):
                kinds[modifier["name"]].append(modifier["type"])
            amounts = (
                {"yields": pdf.get("yields", pdf.get("fractions", []))[k : k + 1]} if pdf.get("type") == "sum" else {}
            )
            for kind, spec in (("shape", own), ("yield", amounts)):
                for name in (
                    name
                    for name in names_in(spec)
                    if name not in observables
                    and (name in workspace.declared.components or name in workspace.declared.formulas)
                ):
                    kinds[name].append(kind)
            yield channel["name"], sample.get("name") or f"{sample['type']} {k + 1}", kinds


def matrices(workspace: DeclaredModel) -> list[Document]:
    """For each channel its samples, and for each modifier what it is on each of them."""
    channels: dict[str, dict[str, dict[str, list[str]]]] = defaultdict(dict)
    for channel, sample, kinds in _uses(workspace):
        channels[channel][sample] = kinds
    return [
        {
            "name": name,
            "samples": list(samples),
            "rows": [
                (key, [" + ".join(own.get(key, ())) for own in samples.values()])
                for key in sorted(set[str]().union(*samples.values()))
            ],
        }
        for name, samples in channels.items()
    ]


def diagram(workspace: DeclaredModel) -> Document:
    """Boxes in three columns, for the kinds of modifier, the samples and the channels, with the lines between them."""
    names, links = defaultdict[str, set[str]](set), set[tuple[int, str, str]]()
    columns: list[dict[str, None]] = [{}, {}, {}]
    for channel, sample, kinds in _uses(workspace):
        columns[1][sample] = columns[2][channel] = None
        links.add((1, sample, channel))
        for name, kind in (
            (name, f"POI {name}" if name in workspace.pois else kind) for name, own in kinds.items() for kind in own
        ):
            names[kind].add(name)
            links.add((0, kind, sample))
    columns[0] = dict.fromkeys(sorted(names))
    height = _STEP * min(max(map(len, columns)), _MOST_NODES + 1)
    boxes: dict[tuple[int, str], Document] = {}
    for column, listed in enumerate(columns):
        step = height / min(max(len(listed), 1), _MOST_NODES + 1)
        for k, name in enumerate(listed):
            text = f"{name} ({len(names[name])})" if column == 0 and not name.startswith("POI ") else name
            text = text if k < _MOST_NODES else f"{len(listed) - _MOST_NODES} more"
            place: dict[str, Any] = {
                "x": column * (_WIDTH + _GAP) + 1,
                "y": round(30 + step * (min(k, _MOST_NODES) + 0.5)),
            }
            boxes[column, name] = place | {"text": shorten(text, 32), "title": text, "column": column}
    lines = {
        (boxes[k, a]["x"] + _WIDTH, boxes[k, a]["y"], boxes[k + 1, b]["x"], boxes[k + 1, b]["y"]) for k, a, b in links
    }
    shown = {(box["x"], box["y"]): box for box in boxes.values()}
    return {"boxes": list(shown.values()), "lines": sorted(lines), "box": _WIDTH, "gap": _GAP, "height": height + 34}
