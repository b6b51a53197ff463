"""The steps around training in "Learn from these views": labels and a validation split before it, meshes after it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.hints import join_messages
from scanmend.app.core.layer_types import ARTEFACTS
from scanmend.app.io.items import Item
from scanmend.app.multiview.holdout import select_validation_views
from scanmend.app.multiview.meshing import Mesh, reconstruct_mesh
from scanmend.app.multiview.views import get_pose
from scanmend.app.project.project import Project
from scanmend.app.project.splits import find_pinned_splits
from scanmend.app.utils.batch_report import BatchReport
from scanmend.app.utils.progress import ProgressCallback
from scanmend.app.workflows.clean_scans import filter_views
from scanmend.app.workflows.generate_labels import LabelWriter, label_scenes
from scanmend.app.workflows.training.training_set import list_approved_items

TASK = ARTEFACTS.name
VALIDATION_CAVEAT = (
    "The held-out views show the same object as the training views, so the score does not predict other objects."
)
MESH_NAMES = ("unfiltered", "before", "after")
_VALIDATION_FRACTION = 0.2
_MIN_VIEW_COUNT = 3

type ScenePoses = Mapping[Item, np.ndarray]
"""The 4 x 4 camera-to-world pose of each view of a scene, after any ICP."""


@dataclass(frozen=True)
class LabelledViews:
    """The result of `prepare_views`."""

    scenes: list[ScenePoses]
    validation_items: list[Item]
    report: BatchReport


def prepare_views(
    project: Project, items: Sequence[Item], *, refine: bool, progress_callback: ProgressCallback
) -> LabelledViews:
    """Label and approve the artefacts of `items`, and select an arc of each scene for validation.

    Drawn, approved and skipped labels are not replaced. Scenes that are pinned to validation or test are left out.
    """
    pins = find_pinned_splits([(project, item) for item in items])
    if not (items := [item for item, pin in zip(items, pins, strict=True) if pin in (None, "train")]):
        raise ScanmendError("These views are pinned to validation or test, so no model may learn from them.")
    writer = LabelWriter(project, None, TASK, approve=True, overwrite=False)
    scenes: list[ScenePoses] = []
    validation_items: list[Item] = []
    for views in label_scenes(writer, items, refine=refine, progress_callback=progress_callback):
        # An accepted prediction would inflate the score of the model that made it.
        scorable = [
            sample.item
            for sample in list_approved_items([project], TASK)
            if sample.item in views and sample.metadata.origin != "prediction"
        ]
        if len(scorable) < _MIN_VIEW_COUNT:
            writer.report.errors.append(
                f"Learning requires {_MIN_VIEW_COUNT} overlapping views that are neither skipped, drawn drafts nor "
                f"accepted predictions, and {next(iter(views)).path.parent} has {len(scorable)}."
            )
            continue
        indices = select_validation_views([views[item] for item in scorable], _VALIDATION_FRACTION)
        validation_items += [scorable[index] for index in indices]
        scenes.append({item: get_pose(scan) for item, scan in views.items()})
    if not scenes:
        raise ScanmendError(join_messages(writer.report.errors, "\n"))
    return LabelledViews(scenes, validation_items, writer.report)


def reconstruct_meshes(
    project: Project, poses: ScenePoses, parent_name: str | None, model_directory: Path
) -> Iterator[Mesh]:
    """Yield a scene's meshes in the order of `MESH_NAMES`: unfiltered, then filtered by each of the two models."""
    views = {item: replace(project.read_scan(item, "Learning from views"), pose=pose) for item, pose in poses.items()}
    yield reconstruct_mesh(list(views.values()))
    for model_name in (parent_name, str(model_directory)):
        yield reconstruct_mesh(filter_views(project, views, "model", model_name))
