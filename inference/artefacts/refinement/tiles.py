"""Training tiles: squares of a labelled scan, with the features of an importance sample of their pixels."""

import zlib
from typing import NamedTuple

import numpy as np

from scanmend.inference.artefacts.analysis import CELL_SIZE
from scanmend.inference.artefacts.batching import convert_to_half, pool_cell_maximum
from scanmend.inference.artefacts.coarse.cell_features import COVERAGE_CHANNEL, EDGE_CHANNEL
from scanmend.inference.artefacts.refinement.features import (
    CONTEXT_PROBABILITY_CHANNEL,
    compute_pixel_features,
)
from scanmend.inference.artefacts.refinement.predictor import TwoStagePredictor
from scanmend.inference.label_values import ARTEFACT, UNKNOWN
from scanmend.inference.training.examples import Example

TILE_CELL_COUNT = 50
"""Cells along the edge of a tile."""
GOOD, MILD, SEVERE, UNGRADED = range(4)
"""Pixel classes. `UNGRADED` is an artefact whose distance to the true surface is unknown."""
MIN_SEVERE_ERROR = 6.0
"""Pixel footprints from the true surface."""
_MAX_TILE_COUNT = 12
_MAX_PIXELS_PER_TILE = 2000
_EDGE_PRIORITY = 0.3
_INTERIOR_PRIORITY = 0.04
"""Sampling priority of good pixels, where 1 is that of pixels at or near an artefact."""
_CACHE_BYTES = 1_000_000_000


class Tile(NamedTuple):
    """A square of `TILE_CELL_COUNT` cells, and N of its pixels."""

    context: np.ndarray
    """h x w x C float16."""
    cell_classes: np.ndarray
    """h x w: the highest class of each cell's pixels, or -1 if no pixel has a known label."""
    features: np.ndarray
    """N x C float16."""
    classes: np.ndarray
    weights: np.ndarray
    """N inverse sampling probabilities."""


def create_tiles(example: Example, predictor: TwoStagePredictor, rng: np.random.Generator) -> list[Tile]:
    """Cut `example` into tiles, preferring those with many artefacts and edges. There is always at least one."""
    assert example.artefacts is not None
    inputs, context = predictor.compute_inputs(
        example.depth, example.focal_length, example.intensity, example.confidence
    )
    valid = inputs.scan.labels > 0
    is_artefact = (example.artefacts == ARTEFACT) & valid
    grades = UNGRADED if example.errors is None else np.where(example.errors > MIN_SEVERE_ERROR, SEVERE, MILD)
    classes = np.where(valid & (example.artefacts != UNKNOWN), is_artefact * grades, -1).astype(np.int16)
    cell_classes = pool_cell_maximum(classes)
    is_edge = (context[..., COVERAGE_CHANNEL] < 1) | (context[..., EDGE_CHANNEL] > 0)
    cell_priority = np.where(is_edge, _EDGE_PRIORITY, _INTERIOR_PRIORITY) * (cell_classes >= 0)
    cell_priority[(cell_classes > GOOD) | (context[..., CONTEXT_PROBABILITY_CHANNEL] > 0.5)] = 1

    tiles = []
    for top, left in _choose_tile_origins(cell_priority, rng):
        cell_window = np.s_[top : top + TILE_CELL_COUNT, left : left + TILE_CELL_COUNT]
        pixel_window = tuple(slice(CELL_SIZE * axis.start, CELL_SIZE * axis.stop) for axis in cell_window)
        rows, columns = np.nonzero(classes[pixel_window] >= 0)
        priority = cell_priority[cell_window][rows // CELL_SIZE, columns // CELL_SIZE]
        probability = np.minimum(priority * _MAX_PIXELS_PER_TILE / max(priority.sum(), 1), 1)
        selected = rng.random(len(probability)) < probability
        rows, columns = rows[selected], columns[selected]
        indices = (rows + CELL_SIZE * top) * valid.shape[1] + columns + CELL_SIZE * left
        padding = [(0, TILE_CELL_COUNT - size) for size in cell_classes[cell_window].shape]
        tiles.append(
            Tile(
                context=convert_to_half(np.pad(context[cell_window], [*padding, (0, 0)])),
                cell_classes=np.pad(cell_classes[cell_window], padding, constant_values=-1),
                features=convert_to_half(compute_pixel_features(inputs, indices).T),
                classes=classes.ravel()[indices],
                weights=(1 / probability[selected]).astype(np.float32),
            )
        )
    return tiles


def _choose_tile_origins(cell_priority: np.ndarray, rng: np.random.Generator) -> list[tuple[int, int]]:
    """Return the top left cells of up to `_MAX_TILE_COUNT` tiles, each around a cell drawn by its priority."""
    max_origin = np.maximum(np.array(cell_priority.shape) - TILE_CELL_COUNT, 0)
    tile_count = min(int(np.ceil(cell_priority.size / TILE_CELL_COUNT**2 * 2)) - 1, _MAX_TILE_COUNT)
    weights = cell_priority.ravel() + 1e-9
    centres = np.column_stack(
        np.divmod(rng.choice(len(weights), max(tile_count, 1), p=weights / weights.sum()), cell_priority.shape[1])
    )
    origins = centres - rng.integers(TILE_CELL_COUNT // 5, TILE_CELL_COUNT * 4 // 5, centres.shape)
    return [(top, left) for top, left in origins.clip(0, max_origin).tolist()]


class TileCache:
    """The tiles of recently drawn examples, by content. The coarse stage is frozen, so they never go out of date."""

    def __init__(self) -> None:
        self._tiles: dict[tuple[int, ...], list[Tile]] = {}
        self._byte_count = 0

    def __reduce__(self) -> tuple[type[TileCache], tuple[()]]:
        """A copy of a network starts with an empty cache."""
        return TileCache, ()

    def get_tiles(self, example: Example, predictor: TwoStagePredictor, rng: np.random.Generator) -> list[Tile]:
        assert example.artefacts is not None
        key = tuple(zlib.crc32(np.ascontiguousarray(image).data) for image in (example.depth, example.artefacts))
        if key not in self._tiles:
            while self._byte_count > _CACHE_BYTES:
                self._byte_count -= _count_bytes(self._tiles.pop(next(iter(self._tiles))))
            self._tiles[key] = create_tiles(example, predictor, rng)
            self._byte_count += _count_bytes(self._tiles[key])
        self._tiles[key] = self._tiles.pop(key)  # The last key is the most recently used.
        return self._tiles[key]


def _count_bytes(tiles: list[Tile]) -> int:
    return sum(array.nbytes for tile in tiles for array in tile)
