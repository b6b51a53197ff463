"""Divide the difference between two versions of a layer into regions, and combine the versions region by region."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from scanmend.app.core.instance_matching import match_instances
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.layer_types import LayerType
from scanmend.app.core.scores import compute_ratio
from scanmend.inference.label_values import ANY_PART

type Layer = tuple[np.ndarray, LayerMetadata]

_MAX_MASK_REGION_COUNT = 20
"""Of a mask's clusters of differences, the smallest ones beyond this count form one region."""
_CLUSTER_CELL_COUNT = 64
"""Differences in touching cells are one cluster. The longest edge of the data has at most this many cells."""
_MIN_LINKED_FRACTION = 0.25
"""Instances are in one region if they share this fraction of the smaller. A thin overlap links no neighbours."""


@dataclass(frozen=True, eq=False)
class ConflictRegion:
    """A part of a layer for which one of the two versions is chosen."""

    indices: np.ndarray
    """The flat indices of the differing elements or, if the region has instances, of all their elements."""
    our_ids: tuple[int, ...] = ()
    their_ids: tuple[int, ...] = ()
    is_whole_layer: bool = False
    iou: float | None = None
    """The fraction of `indices` that lies in matched pairs of instances, or None without instance masks."""


WHOLE_LAYER = ConflictRegion(np.zeros(0, np.intp), is_whole_layer=True)
"""The only region of versions that cannot be combined, such as those on different grids."""


def find_conflict_regions(
    layer_type: LayerType, ours: Layer, theirs: Layer, points: np.ndarray | None = None
) -> list[ConflictRegion]:
    """Return the regions in which `ours` and `theirs` differ, largest first.

    `points` are the N x 3 positions of the elements of a layer of shape (N,).
    """
    our_values, their_values = ours[0], theirs[0]
    if _get_grid(ours) != _get_grid(theirs):
        return [WHOLE_LAYER]
    is_different, regions = our_values != their_values, []
    if layer_type.has_instances:
        regions = _link_instances(ours, theirs, has_derived_masks=layer_type.uses_meshes)
        is_different &= ~_is_instance(our_values) & ~_is_instance(their_values)
    regions += _cluster_differences(is_different, points)
    return sorted(regions, key=lambda region: -len(region.indices))


def combine_versions(ours: Layer, theirs: Layer, taken_regions: Sequence[ConflictRegion]) -> Layer:
    """Return `ours` with the content of `theirs` in `taken_regions`. An instance whose id is in use gets a new one."""
    if any(region.is_whole_layer for region in taken_regions):
        return theirs
    values, their_values, their_metadata = ours[0].copy(), *theirs
    removed_ids = [instance_id for region in taken_regions for instance_id in region.our_ids]
    added_ids = [instance_id for region in taken_regions for instance_id in region.their_ids]
    is_replaced = np.isin(values, removed_ids)
    values[is_replaced] = (their_values * ~_is_instance(their_values))[is_replaced]
    for region in taken_regions:
        if not region.our_ids and not region.their_ids:
            values.flat[region.indices] = their_values.flat[region.indices]
    if not removed_ids and not added_ids:
        return values, ours[1]
    metadata = ours[1].remove_instances(removed_ids)
    new_ids = _assign_ids(added_ids, _list_instance_ids((values, metadata)))
    for old_id, new_id in new_ids.items():
        values[their_values == old_id] = new_id
    tables = {
        name: dict(getattr(metadata, name))
        | {new_ids[old_id]: entry for old_id, entry in getattr(their_metadata, name).items() if old_id in new_ids}
        for name in ("classes", "boxes", "attributes")
    }
    return values, replace(metadata, classes=tables["classes"], boxes=tables["boxes"], attributes=tables["attributes"])


def _get_grid(layer: Layer) -> tuple[object, ...]:
    return layer[0].shape, layer[1].grid_bounds, layer[1].tiles


def _is_instance(values: np.ndarray) -> np.ndarray:
    return (values > 0) & (values < ANY_PART) if values.dtype == np.uint16 else np.zeros(values.shape, bool)


def _list_instance_ids(layer: Layer) -> set[int]:
    values, metadata = layer
    return {*np.flatnonzero(np.bincount(values[_is_instance(values)])).tolist(), *metadata.classes, *metadata.boxes}


def _assign_ids(requested_ids: Sequence[int], used_ids: Collection[int]) -> dict[int, int]:
    unused_ids = (number for number in range(1, ANY_PART) if number not in used_ids and number not in requested_ids)
    return {old_id: next(unused_ids) if old_id in used_ids else old_id for old_id in requested_ids}


def _describe_instance(metadata: LayerMetadata, instance_id: int, *, has_derived_masks: bool) -> tuple[object, ...]:
    """Return the properties other than the mask that make an instance equal to another."""
    attributes = metadata.attributes.get(instance_id, {})
    # The other attributes of a pose depend on its neighbours, as its mask does.
    own_attributes = attributes.get("pose") if has_derived_masks else attributes
    return metadata.classes.get(instance_id), metadata.boxes.get(instance_id), own_attributes


def _link_instances(ours: Layer, theirs: Layer, *, has_derived_masks: bool) -> list[ConflictRegion]:
    """Return one region for each group of overlapping instances, except those that are equal in both versions."""
    our_values, their_values = (values * _is_instance(values) for values, _ in (ours, theirs))
    our_areas, their_areas = (np.bincount(values.ravel(), minlength=ANY_PART) for values in (our_values, their_values))
    is_shared = (our_values > 0) & (their_values > 0)
    codes, counts = np.unique(
        our_values[is_shared].astype(np.int64) * ANY_PART + their_values[is_shared], return_counts=True
    )
    overlaps = {divmod(code, ANY_PART): count for code, count in zip(codes.tolist(), counts.tolist(), strict=True)}
    our_properties, their_properties = (
        {
            instance_id: _describe_instance(layer[1], instance_id, has_derived_masks=has_derived_masks)
            for instance_id in sorted(_list_instance_ids(layer))
        }
        for layer in (ours, theirs)
    )
    for our_id, properties in [*our_properties.items()]:
        for their_id, other_properties in their_properties.items():
            if properties == other_properties and (
                has_derived_masks or overlaps.get((our_id, their_id), 0) == our_areas[our_id] == their_areas[their_id]
            ):
                del our_properties[our_id], their_properties[their_id]
                break
    links = [
        (our_id, their_id)
        for (our_id, their_id), count in overlaps.items()
        if count >= _MIN_LINKED_FRACTION * min(our_areas[our_id], their_areas[their_id])
    ]
    # An instance that is only a box has no pixels to overlap with, but retains its id in both copies.
    links += [(box_id, box_id) for box_id in {*ours[1].boxes, *theirs[1].boxes}]
    groups = [({our_id}, set[int]()) for our_id in our_properties]
    for their_id in their_properties:
        linked_ids = {our_id for our_id, other_id in links if other_id == their_id}
        joined = [group for group in groups if group[0] & linked_ids]
        groups = [group for group in groups if not group[0] & linked_ids]
        groups.append((set().union(*(ids for ids, _ in joined)), {their_id}.union(*(ids for _, ids in joined))))
    return [_create_region(ours, theirs, our_ids, their_ids) for our_ids, their_ids in groups]


def _create_region(ours: Layer, theirs: Layer, our_ids: set[int], their_ids: set[int]) -> ConflictRegion:
    our_mask, their_mask = _cover_instances(ours, our_ids), _cover_instances(theirs, their_ids)
    is_shared, indices = our_mask & their_mask, np.flatnonzero(our_mask | their_mask)
    matches = match_instances(ours[0], theirs[0], is_shared)
    iou = compute_ratio(matches.intersections[matches.rows, matches.columns].sum(), len(indices))
    has_boxes = our_ids & ours[1].boxes.keys() or their_ids & theirs[1].boxes.keys()
    return ConflictRegion(indices, tuple(sorted(our_ids)), tuple(sorted(their_ids)), iou=None if has_boxes else iou)


def _cover_instances(layer: Layer, instance_ids: Collection[int]) -> np.ndarray:
    """Return the mask of the pixels and boxes of `instance_ids`."""
    mask = np.isin(layer[0], list(instance_ids))
    for instance_id, (x, y, width, height) in layer[1].boxes.items():
        if instance_id in instance_ids:
            mask[y : y + height, x : x + width] = True
    return mask


def _cluster_differences(is_different: np.ndarray, points: np.ndarray | None) -> list[ConflictRegion]:
    from scipy import ndimage

    indices = np.flatnonzero(is_different)
    if not len(indices):
        return []
    if points is None:
        positions = np.column_stack(np.unravel_index(indices, is_different.shape))
        cell_size = max(max(is_different.shape) / _CLUSTER_CELL_COUNT, 1)
    else:
        positions = np.nan_to_num(points[indices])
        cell_size = float(np.ptp(positions, axis=0).max()) / _CLUSTER_CELL_COUNT or 1
    cells = ((positions - positions.min(axis=0)) / cell_size).astype(np.intp)
    grid = np.zeros(cells.max(axis=0) + 1, bool)
    grid[*cells.T] = True
    cluster_ids = ndimage.label(grid, np.ones((3,) * grid.ndim))[0][*cells.T] - 1
    ranks = np.argsort(np.argsort(-np.bincount(cluster_ids), kind="stable"))
    region_ids = np.minimum(ranks, _MAX_MASK_REGION_COUNT - 1)[cluster_ids]
    return [ConflictRegion(indices[region_ids == region_id]) for region_id in range(region_ids.max() + 1)]
