"""Compare the two versions of a layer in a conflict, and settle it region by region."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.labels import Labels, get_ground_truth
from scanmend.app.core.point_cloud import PointCloud
from scanmend.app.core.prediction import Prediction
from scanmend.app.core.scan import Scan
from scanmend.app.io.items import Item
from scanmend.app.project.project import Project, Sample
from scanmend.app.project.project_conflicts import Conflict
from scanmend.app.review.conflict_regions import (
    WHOLE_LAYER,
    ConflictRegion,
    Layer,
    combine_versions,
    find_conflict_regions,
)
from scanmend.app.tasks.poses.layer import create_pose_layer, get_poses
from scanmend.app.tasks.poses.prediction import PosePrediction
from scanmend.app.tasks.prediction_options import PredictionOptions
from scanmend.app.tasks.registry import get_task, list_task_names


@dataclass(frozen=True, eq=False)
class VersionComparison:
    """The current version of a layer of `item` and the other one in `conflict`. A deleted version is None."""

    item: Item
    sample: Sample
    conflict: Conflict
    ours: Layer | None
    theirs: Layer | None
    regions: list[ConflictRegion]
    """At least one. If the versions cannot be combined, or differ only in status, it is `WHOLE_LAYER`."""
    their_prediction: Prediction | None = None
    """`theirs` in the form that the views draw, if the layer has a task."""
    agreement: float | None = None
    """The task's main score of each version against the other, averaged. 1 is identical."""


def compare_versions(
    project: Project, item: Item, sample: Sample, labels: Labels, conflict: Conflict
) -> VersionComparison:
    """Compare the layer of `conflict` in `labels`, which are those of `item`, with its other version."""
    layer = conflict.layer
    ours = (labels.values[layer], labels.metadata[layer]) if layer in labels.metadata else None
    theirs = None if conflict.is_deletion else project.read_conflict(item, conflict)
    comparison = VersionComparison(item, sample, conflict, ours, theirs, [WHOLE_LAYER])
    if layer not in list_task_names():
        return comparison
    task, their_layer = get_task(layer), theirs or project.read_conflict(item, conflict)
    if not task.uses_image_sets and their_layer[0].shape != labels.shape:
        return comparison
    options = PredictionOptions(
        threshold=0 if task.layer_type.has_instances else 0.5, cad_path=project.get_cad_path(item.path)
    )

    def decode_layer(version: Layer) -> Prediction:
        return task.decode_layer(sample, *version, options)

    def compute_score(version: Layer, other: Prediction) -> float:
        truth = get_ground_truth(Labels((), values={layer: version[0]}, metadata={layer: version[1]}), layer)
        return next(iter(task.metrics.compute_scores(sample, truth, version[1], other).values()))

    if ours is None or theirs is None:
        return replace(comparison, their_prediction=decode_layer(theirs) if theirs else None)
    their_prediction, points = decode_layer(theirs), sample.points if isinstance(sample, PointCloud) else None
    return replace(
        comparison,
        regions=find_conflict_regions(task.layer_type, ours, theirs, points) or [WHOLE_LAYER],
        their_prediction=their_prediction,
        agreement=(compute_score(ours, their_prediction) + compute_score(theirs, decode_layer(ours))) / 2,
    )


def settle_conflict(project: Project, comparison: VersionComparison, taken_indices: Collection[int]) -> None:
    """Save our version with theirs in the regions `taken_indices`, as one undo step, and then delete theirs.

    A version that is chosen whole retains its status and author. A combination is a draft.
    """
    item, layer = comparison.item, comparison.conflict.layer
    labels = project.read_stored_labels(item)
    if not _is_current(labels, layer, comparison.ours):
        raise ScanmendError(f"The {layer} of {item.name} have changed since they were compared. Compare them again.")
    if taken_indices:
        if len(taken_indices) < len(comparison.regions):
            labels.assign_layer(layer, *_combine_regions(comparison, taken_indices))
        elif comparison.theirs:
            labels.assign_layer(layer, *comparison.theirs, keep_approval=True)
        else:
            labels.clear_layer(layer)
        labels.commit_step()
        project.save_labels(item, labels)
    # Saving a layer that equals their version has already resolved the conflict.
    if any((entry.layer, entry.id) == (layer, comparison.conflict.id) for entry in project.list_conflicts(item)):
        project.resolve_conflict(item, comparison.conflict)


def _is_current(labels: Labels, layer: str, version: Layer | None) -> bool:
    values = labels.get(layer)
    if values is None or version is None:
        return values is None and version is None
    return np.array_equal(values, version[0]) and labels.metadata[layer].has_same_instances(version[1])


def _combine_regions(comparison: VersionComparison, taken_indices: Collection[int]) -> Layer:
    assert comparison.ours and comparison.theirs
    regions = [comparison.regions[index] for index in taken_indices]
    values, metadata = combine_versions(comparison.ours, comparison.theirs, regions)
    metadata = replace(metadata, origin="drawn", status="draft")
    if isinstance(prediction := comparison.their_prediction, PosePrediction) and isinstance(comparison.sample, Scan):
        # The poses of the two versions occlude each other.
        return create_pose_layer(comparison.sample, prediction.library, get_poses(metadata), metadata)
    return values, metadata
