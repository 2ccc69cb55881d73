"""Bins that are built alike, gathered into tiles. ``engine/loops/bins.py`` explains the words."""

import numpy as np

from templfit.base.arrays import Array, firsts_of, joined, ranks, starts_of
from templfit.engine.compiled import gather_sizes
from templfit.likelihood.binned.cells import Cells, Links
from templfit.likelihood.binned.layout import Layout
from templfit.likelihood.formulas import Formulas

_FEWEST_BINS = 6  # Fewer are quicker one by one.
_MOST_BINS = 256  # A tile's arrays then stay in the cache.
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio, which spreads neighbouring numbers best


class Tiles:
    def __init__(self, layout: Layout, cells: Cells, links: Links) -> None:
        regions = np.arange(len(layout.regions)).repeat(np.diff(cells.region_starts))
        blocks = np.arange(len(layout.blocks)).repeat(layout.bin_counts)
        builds = _builds(cells, links)
        order = np.lexsort((builds, regions))
        is_new = np.ones(len(order), bool)
        is_new[1:] = (np.diff(builds[order]) != 0) | (np.diff(regions[order]) != 0)
        groups = is_new.cumsum() - 1
        sizes = np.bincount(groups)[groups]
        parts = np.where(sizes < _FEWEST_BINS, sizes, -(-sizes // _MOST_BINS))
        tile_keys = groups * len(order) + ranks(groups) * parts // sizes
        # Single bins keep their order, in which neighbours tend to have the same parameters.
        singles_first = np.lexsort((np.where(sizes < _FEWEST_BINS, order, len(order)), blocks[order]))

        self.order = order[singles_first]  # of the bins
        self.bin_starts = np.append(firsts_of(tile_keys[singles_first]), len(order))
        self.bins = np.diff(self.bin_starts)
        self.blocks = blocks[self.order[self.bin_starts[:-1]]]
        self.places = self.order.argsort()  # of each bin in that order
        self.tile_of = np.arange(len(self.bins)).repeat(self.bins)[self.places]
        self.lane_of = self.places - self.bin_starts[self.tile_of]

    def __len__(self) -> int:
        return len(self.bins)


def _builds(cells: Cells, links: Links) -> Array:
    """A hash for each bin of the rows that it has, and of what acts on each."""
    builds = np.zeros(cells.region_starts[-1], np.uint64)
    np.add.at(builds, cells.bins[cells.is_kept], _hashed(cells.rows[cells.is_kept]))
    np.add.at(
        builds, cells.bins[links.cells], _hashed(cells.rows[links.cells], links.depths, links.kinds, links.is_leaf)
    )
    return builds


def _hashed(*columns: Array) -> Array:
    mixed = np.full(len(columns[0]), _MIXER)
    for column in columns:
        mixed += column.astype(np.uint64)
        for _ in range(2):
            mixed *= _MIXER
            mixed ^= mixed >> np.uint64(32)
    return mixed


class Strips:
    def __init__(self, layout: Layout, cells: Cells, tiles: Tiles) -> None:
        self._count = len(layout.rows)
        kept = cells.is_kept.nonzero()[0]
        self.sources = kept[self.keys(tiles.tile_of[cells.bins[kept]], cells.rows[kept]).argsort(kind="stable")]
        keys = self.keys(tiles.tile_of[cells.bins[self.sources]], cells.rows[self.sources])
        firsts = firsts_of(keys)
        self._keys = keys[firsts]
        self.tiles, self.rows = np.divmod(self._keys, self._count)
        self.starts = np.searchsorted(self.tiles, np.arange(len(tiles) + 1))
        self.cell_starts = starts_of(tiles.bins[self.tiles])

        lines = np.array([2 * sum(len(item.variables) for item in row.shifts) for row in layout.rows], int)
        widths = np.diff(cells.row_starts)
        of_rows = joined([item.sizes.ravel() for row in layout.rows for item in row.shifts], float)
        firsts = starts_of(lines * widths)[self.rows]
        offsets = cells.offsets[self.sources]
        self.sizes = gather_sizes(of_rows, firsts, widths[self.rows], lines[self.rows], self.cell_starts, offsets)
        self.size_starts = starts_of(lines[self.rows] * tiles.bins[self.tiles])

    def keys(self, tiles: Array, rows: Array) -> Array:
        keys: Array = tiles * self._count + rows
        return keys

    def find(self, tiles: Array, rows: Array) -> Array:
        return np.searchsorted(self._keys, self.keys(tiles, rows))


class Layers:
    def __init__(
        self, layout: Layout, cells: Cells, links: Links, tiles: Tiles, strips: Strips, formulas: Formulas
    ) -> None:
        bins = cells.bins[links.cells]
        tile_of = tiles.tile_of[bins]
        counts = np.zeros(len(tiles), int)
        np.maximum.at(counts, tile_of, links.depths + 1)
        self.starts = starts_of(counts)
        layer_tiles = np.arange(len(tiles)).repeat(counts)
        layer_of = self.starts[tile_of] + links.depths
        self.kinds = _placed(links.kinds, layer_of, len(layer_tiles))
        is_leaf = _placed(links.is_leaf, layer_of, len(layer_tiles))
        self.depths = np.bincount(layer_tiles[is_leaf], minlength=len(tiles))

        layer_bins = tiles.bins[layer_tiles]
        self.lane_starts = starts_of(layer_bins)
        self.variables = _placed(
            links.variables, self.lane_starts[layer_of] + tiles.lane_of[bins], self.lane_starts[-1]
        )
        has_leaf = is_leaf.repeat(layer_bins)
        self.leaves = self.variables[has_leaf]
        behind = formulas.behind(self.variables[~has_leaf])
        self.dependency_starts = starts_of(_placed(behind.counts, ~has_leaf, len(has_leaf)))
        blocks = tiles.blocks[layer_tiles].repeat(layer_bins)[~has_leaf].repeat(behind.counts)
        self.dependency_columns = layout.columns_of(blocks, behind.parameters)
        self.dependency_slopes = behind.slopes

        strip_count = len(strips.rows)
        keys, link_of = np.unique(
            layer_of * strip_count + strips.find(tile_of, cells.rows[links.cells]), return_inverse=True
        )
        link_layers, self.link_strips = np.divmod(keys, strip_count)
        self.link_starts = np.searchsorted(link_layers, np.arange(len(layer_tiles) + 1))
        self.link_lane_starts = starts_of(layer_bins[link_layers])
        lanes = self.link_lane_starts[link_of] + tiles.lane_of[bins]
        self.link_errors = _placed(cells.errors[links.cells], lanes, self.link_lane_starts[-1])


def _placed(values: Array, places: Array, size: int) -> Array:
    placed = np.zeros(size, values.dtype)
    placed[places] = values
    return placed
