"""Assign colours that distinguish instances from their neighbours and from the image beneath them."""

from collections.abc import Iterable, Mapping, Sequence

import cv2
import numpy as np

from scanmend.app.core.colours import Colour
from scanmend.app.core.instance_matching import match_instances
from scanmend.app.core.palettes import INSTANCE_COLOURS
from scanmend.app.visualization.overlays import get_instance_colour

_ADJACENCY_DISTANCE_PX = 4
"""Instances within this distance are adjacent, because scanners often leave a line of holes between them."""
_MIN_CONTRAST = 40
"""The distance in CIELAB at which a translucent colour is still evident."""
_LIGHTNESS_WEIGHT = 0.8
"""Shading varies the lightness of a surface, so a difference in hue is easier to see."""


def has_contrast(colour: Colour, background: Sequence[float]) -> bool:
    """Return whether `colour` stands out from the RGB `background`, which is from 0 to 255."""
    first, second = cv2.cvtColor(np.array([[colour, background]], np.float32) / 255, cv2.COLOR_RGB2Lab)[0]
    return bool(np.linalg.norm((first - second) * (_LIGHTNESS_WEIGHT, 1, 1)) >= _MIN_CONTRAST)


def assign_distinct_colours(
    ids: np.ndarray, instance_ids: Iterable[int], fixed: Mapping[int, Colour], image: np.ndarray | None = None
) -> dict[int, Colour]:
    """Return `fixed`, plus a colour for each other id in `instance_ids` that no neighbour in the H x W `ids` has.

    Each colour also stands out from the instance's mean colour in `image`, an H x W x 3 uint8 array, if that is given.
    The N `ids` of a cloud have no neighbours, so each gets its default colour.
    """
    step = _ADJACENCY_DISTANCE_PX
    coarse_ids = (ids[::step, ::step] if ids.ndim == 2 else np.zeros((1, 1))).astype(np.uint32)
    neighbours: dict[int, set[int]] = {}
    for first_ids, second_ids in ((coarse_ids[:, :-1], coarse_ids[:, 1:]), (coarse_ids[:-1], coarse_ids[1:])):
        for packed_pair in np.unique((first_ids << 16 | second_ids)[first_ids != second_ids]).tolist():
            first_id, second_id = divmod(packed_pair, 1 << 16)
            neighbours.setdefault(first_id, set()).add(second_id)
            neighbours.setdefault(second_id, set()).add(first_id)
    colours = dict(fixed)
    backgrounds = {} if image is None else _compute_mean_colours(coarse_ids, image[::step, ::step])
    for instance_id in sorted(set(instance_ids) - colours.keys()):
        used_colours = {colours.get(neighbour_id) for neighbour_id in neighbours.get(instance_id, ())}
        candidates = [get_instance_colour(instance_id + offset) for offset in range(len(INSTANCE_COLOURS))]
        candidates = [colour for colour in candidates if colour not in used_colours] or candidates
        background = backgrounds.get(instance_id)
        contrasting = (colour for colour in candidates if background is None or has_contrast(colour, background))
        colours[instance_id] = next(contrasting, candidates[0])
    return colours


def _compute_mean_colours(ids: np.ndarray, image: np.ndarray) -> dict[int, list[float]]:
    areas = np.bincount(ids.ravel())
    sums = np.column_stack([np.bincount(ids.ravel(), image[..., channel].ravel()) for channel in range(3)])
    return {index: (sums[index] / areas[index]).tolist() for index in np.flatnonzero(areas).tolist()}


def assign_matched_colours(
    true_ids: np.ndarray, colours: Mapping[int, Colour], predicted_ids: np.ndarray, valid: np.ndarray
) -> dict[int, Colour]:
    """Return the entry in `colours` of the true instance that each predicted one matches. All arrays are H x W."""
    matches = match_instances(true_ids, predicted_ids, valid)
    pairs = zip(matches.true_ids[matches.rows].tolist(), matches.predicted_ids[matches.columns].tolist(), strict=True)
    return {predicted_id: colours[true_id] for true_id, predicted_id in pairs if true_id in colours}
