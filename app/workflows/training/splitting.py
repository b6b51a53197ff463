"""Split labelled items into training and validation data, without dividing a scene."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from scanmend.app.core.errors import ScanmendError
from scanmend.app.io.items import Item
from scanmend.app.models.promotion import MIN_TOTAL_SCENES, MIN_VALIDATION_SCENES
from scanmend.app.project.project import Project
from scanmend.app.project.splits import DEFAULT_VALIDATION_FRACTION, find_pinned_splits, group_pinned_scenes
from scanmend.app.workflows.training.training_set import TrainingItem

_MAX_VALIDATION_SAMPLES = 60
_MIN_SCENES_TO_VALIDATE = 3


@dataclass(frozen=True)
class TrainingSplit:
    """The training items, and the validation items grouped by scene."""

    training: list[TrainingItem]
    validation_scenes: list[list[TrainingItem]]
    test: list[TrainingItem] = field(default_factory=list)
    """The items whose scenes are pinned to the test split. Training never reads them."""

    def __post_init__(self) -> None:
        if not self.training:
            raise ScanmendError(
                "Every approved item is a validation or test item, or shows the scene of one. "
                "Leave at least one for training."
            )

    @property
    def validation(self) -> list[TrainingItem]:
        """The items of all validation scenes."""
        return [sample for scene in self.validation_scenes for sample in scene]


def split_by_scene(
    samples: Sequence[TrainingItem], parent_sample_hashes: Collection[str] = (), *, projects: Sequence[Project] = ()
) -> TrainingSplit:
    """Hold out whole scenes that can compare a new model with its parent without bias.

    A scene is ineligible if the parent was trained on any of it, by `parent_sample_hashes`. Accepted predictions are
    never scored, nor are synthetic samples when there are real ones. The unscored samples of a validation scene are
    in neither set. If any scene is pinned to validation, only those scenes are held out. The pins of `projects`
    apply as well as those of the samples' own projects.
    """
    scenes = group_pinned_scenes([(sample.project, sample.item) for sample in samples], projects=projects)
    test_indices = {index for scene in scenes if scene.pin == "test" for index in scene.indices}
    held_out_indices = {index for scene in scenes if scene.pin == "validation" for index in scene.indices}
    eligible_pin = "validation" if held_out_indices else None
    has_real_samples = any(
        sample.metadata.origin != "synthetic" for index, sample in enumerate(samples) if index not in test_indices
    )
    total_scene_count, eligible_scenes = 0, []
    for scene in (scene for scene in scenes if scene.pin != "test"):
        members = [samples[index] for index in scene.indices]
        relevant = [sample for sample in members if not has_real_samples or sample.metadata.origin != "synthetic"]
        total_scene_count += bool(relevant)
        scored = [sample for sample in relevant if sample.metadata.origin != "prediction"]
        if (
            scored
            and scene.pin == eligible_pin
            and not any(sample.get_hash() in parent_sample_hashes for sample in members)
        ):
            eligible_scenes.append((scene, scored))

    ranks = [scene.rank for scene, _ in eligible_scenes]
    scene_count = len(ranks) if eligible_pin else _count_validation_scenes(ranks, total_scene_count)
    max_held_out_count = math.inf if eligible_pin else (len(samples) - len(test_indices)) / 2
    validation_scenes: list[list[TrainingItem]] = []
    for scene, scored in eligible_scenes:
        if len(validation_scenes) < scene_count and len(held_out_indices) + len(scene.indices) <= max_held_out_count:
            held_out_indices.update(scene.indices)
            max_view_count = max(_MAX_VALIDATION_SAMPLES // scene_count, 1)
            validation_scenes.append(scored[:: -(-len(scored) // max_view_count)])
    excluded_indices = held_out_indices | test_indices
    training = [sample for index, sample in enumerate(samples) if index not in excluded_indices]
    return TrainingSplit(training, validation_scenes, [samples[index] for index in sorted(test_indices)])


def _count_validation_scenes(eligible_ranks: Sequence[float], total_scene_count: int) -> int:
    """Count by a threshold on `eligible_ranks`, so that a validation scene remains one as the dataset grows."""
    if total_scene_count < _MIN_SCENES_TO_VALIDATE:
        return 0
    min_count = MIN_VALIDATION_SCENES if total_scene_count >= MIN_TOTAL_SCENES else 1
    min_count = min(min_count, len(eligible_ranks) - 1)  # Leave something new to train on.
    count = max(sum(rank < DEFAULT_VALIDATION_FRACTION for rank in eligible_ranks), min_count)
    return min(count, _MAX_VALIDATION_SAMPLES)


def split_by_items(
    samples: Sequence[TrainingItem], validation_items: Collection[Item], *, projects: Sequence[Project] = ()
) -> TrainingSplit:
    """Hold out exactly `validation_items`. They count as one scene, as their independence is unknown.

    The scenes that are pinned to validation or test are not trained on either. `projects` is as for `split_by_scene`.
    """
    validation_paths = {item.path for item in validation_items}
    if unapproved_paths := validation_paths - {sample.item.path for sample in samples}:
        raise ScanmendError(f"Validation item {min(unapproved_paths)} has no approved labels. Approve it first.")
    members = [(sample.project, sample.item) for sample in samples]
    pins = dict(zip(samples, find_pinned_splits(members, projects=projects), strict=True))
    test = [sample for sample in samples if pins[sample] == "test"]
    if test_paths := validation_paths & {sample.item.path for sample in test}:
        raise ScanmendError(f"Validation item {min(test_paths)} is in the test split. Choose another item.")
    validation = [sample for sample in samples if sample.item.path in validation_paths]
    training = [
        sample for sample in samples if sample.item.path not in validation_paths and pins[sample] in (None, "train")
    ]
    return TrainingSplit(training, [validation] if validation else [], test)
