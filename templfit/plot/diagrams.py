"""The diagram of a tree: a box for each node, and an arrow from each input to what uses it."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch, PathPatch
from matplotlib.path import Path

from templfit.base.errors import InputError, shorten
from templfit.infer.settings import Settings
from templfit.model.pdfs.tree import Kind, Node, Tree
from templfit.plot.canvas import Canvas, Look, drawing
from templfit.plot.lettering import plain, shown_length
from templfit.plot.styles import BLUE, COLOURS, GREY, ORANGE, RED

_MOST_NODES = 300
_MOST_COLUMNS = 40
_LONGEST_TEXT = 36
_SWEEPS = 6  # of the ordering, in each direction
_COLOURS: dict[Kind, str] = {
    "channel": GREY,
    "sample": COLOURS[5],
    "pdf": BLUE,
    "formula": COLOURS[4],
    "parameter": ORANGE,
    "observable": RED,
}
# In inches, which are also the units of the axes.
_BOX_HEIGHT = 0.44
_BOX_ROOM = 0.6
_LINE_ROOM = 0.12
_GAP = 0.75  # between columns
_LETTER = 0.08
_MARGIN = 0.15
_LEGEND_WIDTH = 1.6


@dataclass(eq=False)
class _Place:
    """Of a box, or of an arrow where it passes through a column."""

    column: int
    room: float
    y: float = 0.0
    users: list["_Place"] = field(default_factory=list)
    inputs: list["_Place"] = field(default_factory=list)


def diagram(result: Tree, **look: Unpack[Look]) -> Figure:
    """The whole is on the left. What several nodes share has one box."""
    columns = _columns(result)
    if len(result.nodes) > _MOST_NODES or max(columns) >= _MOST_COLUMNS:
        raise InputError(
            f"a diagram has at most {_MOST_NODES} nodes in {_MOST_COLUMNS} columns, and this tree needs "
            f"{len(result.nodes)} in {max(columns) + 1}; choose channels, or a part of the pdf"
        )
    boxes = [_Place(column, _BOX_ROOM) for column in columns]
    routes = [_route(box, boxes[item]) for box, node in zip(boxes, result.nodes, strict=True) for item in node.inputs]
    places = list(dict.fromkeys([*boxes, *(place for route in routes for place in route)]))
    _arrange([[place for place in places if place.column == column] for column in range(max(columns) + 1)])
    with drawing(Settings(), look) as canvas:
        texts = [_texts(canvas, node) for node in result.nodes]
        widths = np.zeros(max(columns) + 1)
        np.maximum.at(widths, columns, [_LETTER * max(map(shown_length, pair)) + 2 * _MARGIN for pair in texts])
        lefts = np.append(0, (widths + _GAP).cumsum())[:-1]
        x_range = (-_MARGIN, lefts[-1] + widths[-1] + _MARGIN)
        y_range = (max(place.y for place in places) + _BOX_ROOM, min(place.y for place in places) - _BOX_ROOM)
        (ax,) = canvas.axes(np.ptp(x_range) + _LEGEND_WIDTH, max(np.ptp(y_range), 1.6))
        ax.set(xlim=x_range, ylim=y_range)
        ax.set_axis_off()
        for route in routes:
            _draw_arrow(ax, [(lefts[place.column], widths[place.column], place.y) for place in route])
        for node, box, pair in zip(result.nodes, boxes, texts, strict=True):
            _draw_box(ax, node.kind, pair, lefts[box.column], widths[box.column], box.y)
        canvas.legend(ax)
    return canvas.figure


def _columns(tree: Tree) -> list[int]:
    """Each node stands to the right of all that use it."""
    columns = [0] * len(tree.nodes)
    for position in reversed(range(len(tree.nodes))):
        for item in tree.nodes[position].inputs:
            columns[item] = max(columns[item], columns[position] + 1)
    return columns


def _route(user: _Place, used: _Place) -> list[_Place]:
    """An arrow has a place in each column that it crosses, so that it passes no box."""
    route = [user, *(_Place(column, _LINE_ROOM) for column in range(user.column + 1, used.column)), used]
    for left, right in pairwise(route):
        left.inputs.append(right)
        right.users.append(left)
    return route


def _arrange(columns: list[list[_Place]]) -> None:
    """Each place moves towards the mean height of its neighbours, which undoes most crossings."""
    _stack(columns[0], [0.0] * len(columns[0]))
    for _ in range(_SWEEPS):
        for places in columns[1:]:
            _stack(places, [_mean_height(place.users, place) for place in places])
        for places in reversed(columns[:-1]):
            _stack(places, [_mean_height(place.inputs, place) for place in places])


def _mean_height(neighbours: list[_Place], place: _Place) -> float:
    return float(np.mean([other.y for other in neighbours])) if neighbours else place.y


def _stack(places: list[_Place], wanted: list[float]) -> None:
    """As near to the ``wanted`` heights as they come without overlapping."""
    from scipy.optimize import isotonic_regression

    order = np.argsort(wanted, kind="stable")
    rooms = np.array([places[position].room for position in order])
    packed = rooms.cumsum() - rooms / 2
    heights = isotonic_regression(np.array(wanted)[order] - packed).x + packed
    for position, height in zip(order, heights, strict=True):
        places[position].y = height


def _texts(canvas: Canvas, node: Node) -> list[str]:
    name = canvas.name(node.name) if len(node.name) <= _LONGEST_TEXT else plain(shorten(node.name, _LONGEST_TEXT))
    return [name] if node.name == node.summary else [name, plain(shorten(node.summary, _LONGEST_TEXT))]


def _draw_box(ax: Axes, kind: Kind, texts: list[str], left: float, width: float, y: float) -> None:
    colour = _COLOURS[kind]
    corner = (left, y - _BOX_HEIGHT / 2)
    style = "round,pad=0,rounding_size=0.07"
    ax.add_patch(FancyBboxPatch(corner, width, _BOX_HEIGHT, boxstyle=style, fc=(colour, 0.2), ec=colour, label=kind))
    name, *summary = texts
    shift = _BOX_HEIGHT / 5 if summary else 0.0
    ax.text(left + width / 2, y - shift, name, ha="center", va="center", size=9.5)
    for text in summary:
        ax.text(left + width / 2, y + 1.2 * shift, text, ha="center", va="center", size=8, color="0.3")


def _draw_arrow(ax: Axes, stops: list[tuple[float, float, float]]) -> None:
    """Each stop is the left end and the width of a column, and a height."""
    start = (stops[0][0] + stops[0][1], stops[0][2])
    points = [start]
    codes = [Path.MOVETO]
    for number, (left, width, y) in enumerate(stops[1:], 2):
        middle = left - _GAP / 2
        points += [(middle, points[-1][1]), (middle, y), (left, y)]
        codes += [Path.CURVE4] * 3
        if number < len(stops):
            points.append((left + width, y))
            codes.append(Path.LINETO)
    ax.add_patch(PathPatch(Path(points, codes), fill=False, color="0.45", linewidth=0.8, zorder=0))
    ax.plot(start[0] + 0.035, start[1], "<", color="0.45", markersize=5)
