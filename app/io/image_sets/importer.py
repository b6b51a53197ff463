"""Import the voxels and masks of image sets."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from scanmend.app.core.image_set import ImageSet
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.layer_types import FOREGROUND, VOXELS
from scanmend.app.core.voxel_grid import create_voxel_layer
from scanmend.app.io.image_sets.layout import GROUND_TRUTH_FILENAMES, TRUTH_SUFFIXES
from scanmend.app.io.image_sets.photo_files import read_mask
from scanmend.app.io.items import Item
from scanmend.app.io.labels.entries import Layers
from scanmend.app.io.labels.sources import LabelSource
from scanmend.app.io.meshes.grids import read_voxel_grid
from scanmend.app.io.path_matching import PathMatcher, Reference, Target

_MASK_SUFFIX = ".foreground.png"
_CAMERA_SIDECARS = ("points3d.ply", "sparse_pc.ply", "poses_bounds.npy")


class SetImporter:
    """Pairs the grids and masks in `source` with the image sets in `items`."""

    def __init__(self, source: LabelSource, items: Sequence[Item]) -> None:
        grid_matcher = PathMatcher(
            (Target(item.path, item.directory, [item.path.name.lower()]) for item in items), source.directory
        )
        grid_paths = [path for path in source.files if path.name.lower() not in _CAMERA_SIDECARS]
        self._grids = [
            source.match_references(_list_grid_references(source, grid_paths, suffix, items), grid_matcher)
            for suffix in TRUTH_SUFFIXES
        ]
        has_masks = any(path.name.lower().endswith(_MASK_SUFFIX) for path in source.files)
        # The masks of a single image set may be in a directory of any name.
        photos = (
            Target(path, item.directory if len(items) > 1 else item.path, [path.stem.lower()])
            for item in (items if has_masks else ())
            for path in item.files
        )
        self._masks = source.match_files(_MASK_SUFFIX, matcher=PathMatcher(photos, source.directory))

    def __call__(self, item: Item, image_set: ImageSet) -> Layers:
        """Return the layers that the source has for `item`. A photo without a mask there retains its present one."""
        layers: Layers = {}
        if grid_path := next(filter(None, (matches.get(item.path) for matches in self._grids)), None):
            layers[VOXELS.name] = create_voxel_layer(*read_voxel_grid(grid_path), "imported")
        mask_paths = [self._masks.get(photo.path) for photo in image_set.photos]
        if any(mask_paths):
            masks = [
                read_mask(path, image_set.photos[index]) if path else image_set.get_mask(index)
                for index, path in enumerate(mask_paths)
            ]
            values = (image_set.assemble_mosaic(masks) > 127) * np.uint8(255)
            layers[FOREGROUND.name] = values, LayerMetadata("imported", tiles=image_set.tiles)
        return layers


def _list_grid_references(
    source: LabelSource, files: Sequence[Path], suffix: str, items: Sequence[Item]
) -> list[Reference[Path]]:
    """A grid is named after its image set, or is `model.*` or `truth.*` in a directory of that name."""
    paths = [path for path in files if path.name.lower().endswith(suffix)]
    references = []
    for path in paths:
        description = source.get_relative_path(path)
        name = description[: -len(suffix)]
        if path.name.lower() in GROUND_TRUTH_FILENAMES:
            name = name.rpartition("/")[0] or source.directory.name
        if len(items) == len(paths) == 1:
            # A single image set takes a single grid of any name, unless that name identifies another directory.
            item_path = items[0].path
            other_path = item_path.with_name(name.rpartition("/")[2] or item_path.name)
            if path == source.path or other_path == item_path or other_path == path.parent or not other_path.is_dir():
                name = f"{name.rpartition('/')[0]}/{item_path.name}"
        references.append(Reference(name, path, description))
    return references
