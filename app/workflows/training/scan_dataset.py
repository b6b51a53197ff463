"""A project's approved labels as a torch `Dataset`, for a caller's own training code."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.image_set import ImageSet
from scanmend.app.core.labels import get_ground_truth
from scanmend.app.core.layer_types import MASK_VALUE, ItemKind, get_layer_type
from scanmend.app.core.layer_values import list_instance_ids
from scanmend.app.core.notes import SPLITS, Split
from scanmend.app.core.parts import DEFAULT_CLASS
from scanmend.app.core.scan import Scan
from scanmend.app.io.items import Item
from scanmend.app.project.project import Project
from scanmend.app.project.splits import find_pinned_splits, get_splits
from scanmend.app.workflows.training.training_set import NoApprovedLabelsError, list_approved_items
from scanmend.inference.label_values import ANY_PART

IGNORE_INDEX = -100
"""The label of a pixel whose ground truth is unknown. torch's losses ignore this value by default."""


class ScanDataset(Dataset[dict[str, Any]]):
    """The scans of `project` whose `task` labels are approved. Each sample is read from disk when it is indexed.

    `split` is "train", "validation" or "test". Without it, the dataset has all but the test scans. `snapshot` names a
    version of the labels and the split. `transform` maps each sample to what is returned.
    """

    def __init__(
        self,
        project: Project,
        task: str = "parts",
        *,
        split: Split | None = None,
        snapshot: str | None = None,
        transform: Callable[[dict[str, Any]], dict[str, Any]] | None = None,
    ) -> None:
        self._layer_type = get_layer_type(task)
        if self._layer_type.item_kind is not ItemKind.SCAN:
            raise ScanmendError(f"The task {task} labels image sets, and a ScanDataset has only scans.")
        if split not in (None, *SPLITS):
            raise ScanmendError(f"There is no split {split!r}. Choose from {', '.join(SPLITS)}.")
        self._project = project if snapshot is None else project.at_snapshot(snapshot)
        self._transform = transform
        for record in self._project.list_orphaned_labels() if self._project.snapshot_name else ():
            if task in record.metadata and record.metadata[task].status == "approved":
                raise ScanmendError(
                    f"{record.source} is in the snapshot {self._project.snapshot_name}, but is missing. "
                    "Restore it, or take a new snapshot."
                )
        approved = list_approved_items([self._project], task)
        if not approved:
            raise NoApprovedLabelsError(task)
        approved_items = [entry.item for entry in approved]
        for item in approved_items:
            self._project.read_label_status(item).require_current(task, item.name)
        self.items = _select_split(self._project, task, approved_items, split)
        """The item of each sample."""
        names = sorted({name for entry in approved for name in entry.metadata.classes.values()})
        self.classes = list(dict.fromkeys([*self._project.class_colours, *names])) or [DEFAULT_CLASS]
        """The class names, which are the same for every split. `class_labels` counts them from 1."""

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> dict[str, Any]:
        item, task = self.items[index], self._layer_type.name
        loaded = self._project.load_item(item)
        loaded.labels.require_current(task, item.name)
        metadata = loaded.labels.metadata.get(task)
        if metadata is None or metadata.status != "approved":
            raise ScanmendError(f"The {task} labels of {item.name} are no longer approved. Use a snapshot.")
        scan = loaded.data
        assert not isinstance(scan, ImageSet)
        arrays = {
            "valid": scan.valid,
            **(_get_scan_arrays(scan) if isinstance(scan, Scan) else {"points": scan.points}),
        }
        truth = get_ground_truth(loaded.labels, task)
        if self._layer_type.has_instances:
            class_indices = np.full(self._layer_type.unknown_value + 1, IGNORE_INDEX)
            class_indices[0] = 0
            for instance_id in list_instance_ids(truth):
                if (name := metadata.classes.get(instance_id, DEFAULT_CLASS)) in self.classes:
                    class_indices[instance_id] = self.classes.index(name) + 1
            arrays["labels"] = np.where(truth >= ANY_PART, IGNORE_INDEX, truth.astype(np.int64))
            arrays["class_labels"] = class_indices[truth]
        else:
            arrays["labels"] = np.where(truth == self._layer_type.unknown_value, IGNORE_INDEX, truth == MASK_VALUE)
        sample = {"name": item.name} | {key: torch.tensor(array) for key, array in arrays.items()}
        return self._transform(sample) if self._transform else sample


def _select_split(project: Project, task: str, items: list[Item], split: Split | None) -> list[Item]:
    if split is None:
        pins = find_pinned_splits([(project, item) for item in items])
        return [item for item, pin in zip(items, pins, strict=True) if pin != "test"]
    splits = get_splits(project, task)
    return [item for item in items if splits.get(item) == split]


def _get_scan_arrays(scan: Scan) -> dict[str, np.ndarray]:
    """Return the same keys for every scan, so that a `DataLoader` can batch them. A missing image is black."""
    image = np.zeros(scan.shape, np.uint8) if scan.picture is None else scan.picture
    return {
        "depth": scan.depth,
        "image": np.moveaxis(image, -1, 0) if image.ndim == 3 else np.stack([image] * 3),
        "intrinsics": scan.camera.matrix.astype(np.float32),
    }
