"""Edits of the poses layer."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from scanmend.app.core.scan import Scan
from scanmend.app.editing.layer_editor import LayerEditor
from scanmend.app.tasks.poses.layer import Pose, create_pose_layer, get_poses
from scanmend.app.tasks.poses.mesh_library import MeshLibrary


@dataclass(frozen=True, eq=False)
class PoseEditor(LayerEditor):
    """Adds, replaces and deletes the poses of `scan`, and keeps their visible masks current."""

    scan: Scan = field(kw_only=True)

    @property
    def poses(self) -> dict[int, Pose]:
        """The layer's poses, by instance id."""
        return {pose.id: pose for pose in get_poses(self.metadata)}

    def set_poses(self, library: MeshLibrary, poses: Iterable[Pose]) -> list[int]:
        """Store `poses` without their scores, and return their ids. An id of 0 is replaced by an unused one."""
        poses_by_id, instance_ids = self.poses, []
        for pose in poses:
            instance_ids.append(pose.id or max(poses_by_id, default=0) + 1)
            poses_by_id[instance_ids[-1]] = replace(pose, id=instance_ids[-1], score=None)
        self._replace_poses(library, list(poses_by_id.values()))
        return instance_ids

    def delete_poses(self, library: MeshLibrary, instance_ids: Collection[int]) -> None:
        """Delete the poses that have one of `instance_ids`."""
        self._replace_poses(library, [pose for pose in self.poses.values() if pose.id not in instance_ids])

    def _replace_poses(self, library: MeshLibrary, poses: list[Pose]) -> None:
        """Store `poses`, and recompute all masks, since moving one part can occlude or reveal others."""
        values, metadata = create_pose_layer(self.scan, library, poses, self.metadata)
        indices = np.flatnonzero(values != self.values)
        self._apply_change(indices, values.ravel()[indices], metadata)
