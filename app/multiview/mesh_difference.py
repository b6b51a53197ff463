"""Colour the differences between meshes of one scene that were filtered in different ways."""

from collections.abc import Mapping

import numpy as np

from scanmend.app.core.colours import Colour
from scanmend.app.core.palettes import SKY, VERMILION, YELLOW
from scanmend.app.multiview.meshing import Mesh

_COMMON_COLOUR = (205, 208, 214)
_MAX_DISTANCE_IN_EDGES = 1.5
"""Two meshes of the same surface have vertices within this many median edge lengths of each other."""
_COLOURS_BY_FILTERS: dict[tuple[str, ...], tuple[str, Colour]] = {
    ("labels", "model"): ("both filters remove", VERMILION),
    ("labels",): ("the labels remove", SKY),
    ("model",): ("the model removes", YELLOW),
}


def list_difference_colours(meshes: Mapping[str, Mesh]) -> dict[str, Colour]:
    """Return the legend of `colour_differences`: each colour that `meshes` can have, by its meaning."""
    return dict(entry for filter_names, entry in _COLOURS_BY_FILTERS.items() if meshes.keys() >= set(filter_names))


def colour_differences(meshes: Mapping[str, Mesh]) -> dict[str, np.ndarray]:
    """Return V x 3 uint8 vertex colours for each of `meshes`, which are keyed by "none", "labels" or "model".

    A vertex is coloured by the filters whose meshes have no surface at its position.
    """
    from scipy.spatial import KDTree

    max_distance = _MAX_DISTANCE_IN_EDGES * max(_compute_edge_length(*mesh) for mesh in meshes.values())
    trees = {name: KDTree(vertices) for name, (vertices, _) in meshes.items() if name != "none"}
    colours = {}
    for name, (vertices, _) in meshes.items():
        is_removed = {
            filter_name: np.isinf(tree.query(vertices, distance_upper_bound=max_distance, workers=-1)[0])
            for filter_name, tree in trees.items()
            if filter_name != name
        }
        colours[name] = np.full(vertices.shape, _COMMON_COLOUR, np.uint8)
        for filter_names, (_, colour) in reversed(_COLOURS_BY_FILTERS.items()):
            if is_removed.keys() >= set(filter_names):
                colours[name][np.all([is_removed[filter_name] for filter_name in filter_names], axis=0)] = colour
    return colours


def _compute_edge_length(vertices: np.ndarray, faces: np.ndarray) -> float:
    """Return the median length of the faces' longest edges, in metres, or 0 if there are no faces."""
    edges = vertices[faces] - vertices[np.roll(faces, 1, axis=1)]
    return float(np.median(np.linalg.norm(edges, axis=2).max(axis=1))) if len(faces) else 0
