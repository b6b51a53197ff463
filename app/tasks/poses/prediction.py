"""The prediction of a pose model for a scan."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.prediction import InstancePrediction
from scanmend.app.core.scan import Scan
from scanmend.app.tasks.poses.layer import Pose, compute_visible_masks, replace_poses
from scanmend.app.tasks.poses.mesh_library import MeshLibrary


@dataclass(frozen=True, eq=False)
class PosePrediction(InstancePrediction):
    """A sequence of the poses that score above their mesh's threshold, or else `threshold`, best first."""

    hypotheses: tuple[Pose, ...]
    """All poses, including those at or below `threshold`."""
    library: MeshLibrary
    notes: tuple[str, ...] = ()
    """Sentences for the user, such as on a unit that was guessed."""

    @classmethod
    def from_poses(cls, scan: Scan, library: MeshLibrary, poses: list[Pose], threshold: float) -> PosePrediction:
        """Create a prediction with `poses` numbered from 1 by decreasing score. A missing score counts as 1."""
        sorted_poses = sorted(poses, key=lambda pose: -pose.effective_score)
        numbered_poses = [
            replace(pose, id=rank, score=pose.effective_score) for rank, pose in enumerate(sorted_poses, 1)
        ]
        instance_ids, hypotheses = compute_visible_masks(scan, library, numbered_poses)
        classes = {pose.id: pose.object for pose in hypotheses}
        scores = {pose.id: pose.effective_score for pose in hypotheses}
        return cls(instance_ids, threshold, classes, scores, tuple(hypotheses), library)

    @cached_property
    def values(self) -> np.ndarray:
        """The H x W uint16 ids of the visible pixels of the poses in the sequence."""
        retained_ids = np.zeros(len(self.hypotheses) + 1, np.uint16)
        for pose in self:
            retained_ids[pose.id] = pose.id
        return retained_ids[self.candidate_ids]

    @property
    def metadata(self) -> LayerMetadata:
        """The metadata of a poses layer that stores the poses in the sequence."""
        return replace_poses(LayerMetadata("prediction"), list(self))

    def __iter__(self) -> Iterator[Pose]:
        for pose in self.hypotheses:
            settings = self.library[pose.object].settings
            threshold = self.threshold if settings.threshold is None else settings.threshold
            if settings.enabled and self.scores[pose.id] > threshold:
                yield pose

    def __getitem__(self, index: int) -> Pose:
        return [*iter(self)][index]

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        """Return True even without poses, so that an empty prediction is distinct from None."""
        return True
