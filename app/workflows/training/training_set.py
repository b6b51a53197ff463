"""The approved labels of one or more projects, as lazily loaded training samples."""

import hashlib
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.hints import Hint
from scanmend.app.core.labels import Labels
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.point_cloud import PointCloud
from scanmend.app.core.view_planning import render_main_view
from scanmend.app.io.items import Item
from scanmend.app.project.frozen_layers import freeze_layers
from scanmend.app.project.layer_version import LayerVersion, assemble_labels
from scanmend.app.project.project import Project, Sample

_MAX_PHOTO_SIZE = 256
"""In pixels."""


class NoApprovedLabelsError(ScanmendError):
    """Raised when a task has no approved labels to train on."""

    def __init__(self, task: str) -> None:
        super().__init__(f"No {task} labels are approved yet.", hint=Hint.APPROVE_LABELS, task=task)


@dataclass(frozen=True, eq=False)
class TrainingItem:
    """An item of a project, with the metadata of its approved layer."""

    project: Project
    item: Item
    metadata: LayerMetadata
    frozen_layers: Mapping[str, LayerVersion] | None = None
    """A copy of the item's layers, which later edits do not change."""

    def get_hash(self) -> str:
        """Return the prefix of the item's content hash that a model card records."""
        return self.project.get_fingerprint(self.item).hash[:16]

    def load_labels(self) -> Labels:
        """Load the item's current layers: from `frozen_layers` if it is set, and otherwise from the project."""
        if self.frozen_layers is None:
            return self.project.labels(self.item)
        return replace(
            assemble_labels(self.frozen_layers), fingerprint=self.project.get_fingerprint(self.item)
        ).select_current()

    def load_sample(self, max_view_count: int | None = None) -> tuple[Sample, Labels]:
        """Load the data and labels. An image set is downsampled, and cut to `max_view_count` evenly spaced views."""
        labels = self.load_labels()
        if not self.item.is_image_set:
            data = self.project.read(self.item)
            if isinstance(data, PointCloud):
                return _project_sample(data, self.project.migrate_cloud_labels(self.item, labels, data))
            return data, labels
        image_set = self.project.read_uncorrected_set(self.item, _MAX_PHOTO_SIZE).apply_label_masks(labels)
        stride = -(-len(image_set.active_indices) // max_view_count) if max_view_count else 1
        return replace(image_set, active_indices=image_set.active_indices[::stride]), labels


def _project_sample(cloud: PointCloud, labels: Labels) -> tuple[Sample, Labels]:
    """Return the main view of `cloud` with its `labels` as images, which is what the networks take."""
    view = render_main_view(cloud)
    images = {layer: view.gather_values(labels.values[layer]) for layer in labels.metadata}
    return view.scan, Labels(view.scan.shape, labels.fingerprint, images, labels.metadata)


def list_approved_items(projects: Sequence[Project], task: str) -> list[TrainingItem]:
    """List the items of `projects` whose `task` labels are approved. `snapshot_labels` rejects outdated ones."""
    return [
        TrainingItem(project, item, metadata)
        for project in projects
        for item in project.list_task_items(task)
        if (metadata := project.read_stored_metadata(item).get(task)) and metadata.status == "approved"
    ]


def count_classes(samples: Sequence[TrainingItem]) -> Counter[str]:
    """Count the labelled instances of each class name in `samples`."""
    return Counter(name for sample in samples for name in sample.metadata.classes.values())


def snapshot_labels(samples: Sequence[TrainingItem], directory: Path) -> tuple[list[TrainingItem], dict[str, str]]:
    """Copy the labels of `samples` to `directory`. Return the new samples, and each one's label hash by its hash."""
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    snapshots, label_hashes = [], {}
    for index, sample in enumerate(samples):
        project, item = sample.project, sample.item
        status = project.read_label_status(item)
        for layer in status.outdated_layers:
            if status.metadata[layer] == sample.metadata:
                raise ScanmendError(status.describe_outdated(layer, item.name))
        versions = freeze_layers(project, item, directory, str(index))
        snapshots.append(replace(sample, frozen_layers=versions))
        checksums = " ".join(versions[layer].file.checksum for layer in sorted(versions))
        label_hashes[sample.get_hash()] = hashlib.sha256(checksums.encode()).hexdigest()[:8]
    return snapshots, label_hashes
