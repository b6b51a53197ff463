"""Edits of the parts layer. Regions and `indices` are flat pixel indices."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from scanmend.app.core.chunked import count_values, gather_values, iterate_chunks, scatter_values
from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.layer_metadata import Box
from scanmend.app.core.parts import DEFAULT_CLASS, find_instance_pixels, is_part
from scanmend.app.core.point_cloud import PointCloud, ScanOrCloud
from scanmend.app.editing.cloud_regions import CloudRegions
from scanmend.app.editing.connectivity import filter_connected_pixels
from scanmend.app.editing.layer_editor import EMPTY_INDICES
from scanmend.app.editing.pixel_editor import PixelEditor
from scanmend.app.editing.selection import select_rectangle, select_stroke
from scanmend.app.editing.splitting import find_fragments, split_along_path
from scanmend.inference.label_values import ANY_PART, UNKNOWN_PART

_MAX_NEGLIGIBLE_AREA = 8
"""A part of at most this many pixels is accidental, and too small to see or to click."""
_MAX_GROWTH_FRACTION = 0.2
"""A region that adds more than this fraction of the scan's points to a part has leaked onto the floor."""
_MIN_HISTOGRAM_PART_COUNT = 8
"""For fewer parts, one comparison for each is faster than a histogram of all ids."""


@dataclass(frozen=True, eq=False)
class PartEditor(PixelEditor):
    """Edits the instance ids of `scan`, which may be a cloud, and each part's class, attributes and box."""

    scan: ScanOrCloud = field(kw_only=True)

    def find_unused_id(self) -> int:
        """Return the id after the highest in use, or the lowest free id if that would overflow."""
        values = self.values
        metadata_ids = {*self.metadata.classes, *self.metadata.boxes}
        max_id = int(values.max())
        if max_id >= ANY_PART:
            # The addition wraps the reserved values round to the lowest.
            offset, flat_ids = UNKNOWN_PART + 1 - ANY_PART, values.ravel()
            max_id = max(int((flat_ids[chunk] + offset).max()) for chunk in iterate_chunks(values.size)) - offset
        max_id = max([0, max_id, *metadata_ids])
        if max_id + 1 < ANY_PART:
            return max_id + 1
        free_ids = np.setdiff1d(np.arange(1, ANY_PART), np.append(values, list(metadata_ids)))
        if not len(free_ids):
            raise ScanmendError(f"The scan has the maximum of {ANY_PART - 1:,} parts. Delete or merge some first.")
        return int(free_ids[0])

    def find_pixels(self, part_ids: Iterable[int]) -> np.ndarray:
        """Return the flat indices of the pixels that have one of `part_ids`."""
        return find_instance_pixels(self.values, part_ids)

    def paint_pixels(
        self, indices: np.ndarray, value: int, class_name: str = DEFAULT_CLASS, *, protect: bool = False
    ) -> None:
        """Assign `value` to `indices`, with or without valid depth. A new part gets `class_name`.

        With `protect`, pixels that already belong to a part are unchanged.
        """
        if protect:
            indices = indices[~is_part(gather_values(self.values.ravel(), indices))]
        if not any(
            (gather_values(self.values.ravel(), indices[chunk]) != value).any()
            for chunk in iterate_chunks(len(indices))
        ):
            return
        metadata = self.metadata
        if 0 < value < ANY_PART:
            boxes = {part_id: box for part_id, box in metadata.boxes.items() if part_id != value}
            metadata = replace(metadata, classes={value: class_name, **metadata.classes}, boxes=boxes)
        self._apply_change(indices, value, metadata)

    def exclude_other_parts(self, region: np.ndarray, seed: int, *, connected: bool) -> np.ndarray:
        """Return `region` without the pixels of any part but the one at `seed`, or no pixels if few remain.

        With `connected`, pixels that those parts disconnect from `seed` are excluded too.
        """
        part_ids = gather_values(self.values.ravel(), region)
        is_other_part = is_part(part_ids) & (part_ids != self.values.flat[seed])
        region = region[~is_other_part]
        if connected and is_other_part.any():
            region = (
                CloudRegions(self.scan, np.zeros(3)).select_component(seed, region)
                if isinstance(self.scan, PointCloud)
                else filter_connected_pixels(self.scan.shape, region, seed)
            )
        return region if len(region) > _MAX_NEGLIGIBLE_AREA else EMPTY_INDICES

    def limit_leaked_region(self, region: np.ndarray, seed: int) -> np.ndarray:
        """Return `region`, or only its pixels of the part at `seed` if it has leaked from there onto the background."""
        part_id = self.values.flat[seed]
        if not is_part(part_id):
            return region
        region_ids = gather_values(self.values.ravel(), region)
        has_leaked = np.count_nonzero(region_ids == 0) > _MAX_GROWTH_FRACTION * np.count_nonzero(self.scan.valid)
        return region[region_ids == part_id] if has_leaked else region

    def include_fragments(self, region: np.ndarray) -> np.ndarray:
        """Return `region` plus the fragments that painting or erasing it would leave of the parts that it overlaps."""
        if isinstance(self.scan, PointCloud):
            return region
        removed_ids = gather_values(self.values.ravel(), region)
        removed_areas = count_values(removed_ids[is_part(removed_ids)])
        if not len(part_ids := np.flatnonzero(removed_areas)):
            return region
        edit_mask = np.zeros(self.scan.shape, bool)
        scatter_values(edit_mask.ravel(), region, np.broadcast_to(True, region.shape))
        remainder = self.find_pixels(part_ids.tolist())
        remainder = remainder[~edit_mask.take(remainder)]
        remainder_ids = self.values.take(remainder)
        fragments = [
            find_fragments(part_remainder, edit_mask, self.scan.valid, int(removed_areas[part_id]))
            for part_id in part_ids
            if len(part_remainder := remainder[remainder_ids == part_id])
        ]
        return np.concatenate([region, *fragments]) if any(map(len, fragments)) else region

    def erase_pixels(self, indices: np.ndarray, part_id: int | None = None) -> None:
        """Set `indices` to the background, or only those of them that have `part_id`, if given."""
        self.paint_pixels(indices if part_id is None else indices[self.values.ravel()[indices] == part_id], 0)

    def delete_parts(self, part_ids: Iterable[int]) -> None:
        """Remove the pixels and the metadata of `part_ids`."""
        self._relabel_parts(set(part_ids), 0)

    def merge_parts(self, part_ids: Iterable[int]) -> None:
        """Merge `part_ids` into the lowest of them, which retains its class."""
        target_id, *other_ids = sorted(part_ids)
        self._relabel_parts(set(other_ids), target_id)

    def merge_crossed_parts(self, crossed: np.ndarray) -> None:
        """Merge the parts at the flat indices `crossed`."""
        part_ids = np.unique(self.values.ravel()[crossed])
        if len(part_ids := part_ids[is_part(part_ids)]) > 1:
            self.merge_parts(part_ids.tolist())

    def split_part(self, path: np.ndarray) -> None:
        """Split the part that has the most pixels under the N x 2 (x, y) `path`. The smaller side gets a new id."""
        strokes = [select_stroke(self.scan.shape, start, end, 1) for start, end in pairwise(path)]
        self.split_crossed_part(
            np.concatenate(strokes or [EMPTY_INDICES]), lambda pixels: split_along_path(self.scan.shape, pixels, path)
        )

    def split_crossed_part(self, crossed: np.ndarray, select_side: Callable[[np.ndarray], np.ndarray]) -> None:
        """Give a new id to the indices that `select_side` picks from the commonest part at the indices `crossed`."""
        crossed_ids = self.values.ravel()[crossed]
        if len(crossed_ids := crossed_ids[is_part(crossed_ids)]):
            part_id = int(np.bincount(crossed_ids).argmax())
            split_region = select_side(self.find_pixels([part_id]))
            self.paint_pixels(split_region, self.find_unused_id(), self.metadata.classes.get(part_id, DEFAULT_CLASS))

    def set_class(self, part_ids: Iterable[int], class_name: str) -> None:
        """Assign `class_name` to each of `part_ids`."""
        classes = {**self.metadata.classes, **dict.fromkeys(part_ids, class_name)}
        self._apply_change(EMPTY_INDICES, 0, replace(self.metadata, classes=classes))

    def set_attributes(self, part_ids: Iterable[int], attributes: Mapping[str, Any]) -> None:
        """Replace all attributes of each of `part_ids` with `attributes`."""
        merged = {**self.metadata.attributes, **{part_id: dict(attributes) for part_id in part_ids}}
        non_empty = {part_id: part_attributes for part_id, part_attributes in merged.items() if part_attributes}
        self._apply_change(EMPTY_INDICES, 0, replace(self.metadata, attributes=non_empty))

    def set_box(self, part_id: int, box: Box, class_name: str = DEFAULT_CLASS) -> None:
        """Crop the mask of `part_id` to `box` (x, y, width, height), or store `box` if the part has no mask."""
        assert not isinstance(self.scan, PointCloud)
        box_pixels, part_pixels = select_rectangle(self.scan.shape, box), self.find_pixels([part_id])
        if len(part_pixels):
            self.paint_pixels(np.setdiff1d(part_pixels, box_pixels, assume_unique=True), 0)
        elif len(box_pixels):
            top, left = divmod(int(box_pixels[0]), self.scan.shape[1])
            bottom, right = divmod(int(box_pixels[-1]), self.scan.shape[1])
            boxes = {**self.metadata.boxes, part_id: (left, top, right - left + 1, bottom - top + 1)}
            classes = {part_id: class_name, **self.metadata.classes}
            self._apply_change(EMPTY_INDICES, 0, replace(self.metadata, classes=classes, boxes=boxes))

    def remove_empty_parts(self) -> None:
        """Remove the parts that the open undo step has left with no pixels, or with a negligible area."""
        metadata = self.labels.metadata.get(self.layer)
        if not metadata or not metadata.classes:
            return
        part_ids = [*(self.labels.overwritten_values & metadata.classes.keys()) - metadata.boxes.keys()]
        removed_areas = _measure_negligible_parts(self.values.ravel(), part_ids)
        if removed_ids := set(removed_areas):
            indices = self.find_pixels(removed_ids) if any(removed_areas.values()) else EMPTY_INDICES
            self.on_edit(self.labels.set_pixels(self.layer, indices, 0, metadata.remove_instances(removed_ids)))

    def _paint_predicted_value(self, indices: np.ndarray, predicted_value: int) -> None:
        """Give the predicted part an unused id, so that it is not merged with a labelled part."""
        assert self.prediction is not None
        part_id = self.find_unused_id() if predicted_value else 0
        self.paint_pixels(indices, part_id, self.prediction.classes.get(predicted_value, DEFAULT_CLASS))

    def _relabel_parts(self, part_ids: set[int], value: int) -> None:
        self._apply_change(self.find_pixels(part_ids), value, self.metadata.remove_instances(part_ids))


def _measure_negligible_parts(flat_ids: np.ndarray, part_ids: list[int]) -> dict[int, int]:
    """Return the areas of those of `part_ids` that have at most `_MAX_NEGLIGIBLE_AREA` pixels."""
    areas = dict.fromkeys(part_ids, 0)
    for chunk in iterate_chunks(len(flat_ids)):
        if len(areas) < _MIN_HISTOGRAM_PART_COUNT:
            counts = [np.count_nonzero(flat_ids[chunk] == part_id) for part_id in areas]
        else:
            counts = np.bincount(flat_ids[chunk], minlength=ANY_PART)[[*areas]].tolist()
        totals = zip(areas, np.add([*areas.values()], counts).tolist(), strict=True)
        areas = {part_id: area for part_id, area in totals if area <= _MAX_NEGLIGIBLE_AREA}
    return areas
