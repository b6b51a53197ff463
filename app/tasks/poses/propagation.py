"""Propagate approved poses to the other views of a scene, verifying each against the view's depth."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from scanmend.app.core.camera import transform_points
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.scan import Scan
from scanmend.app.multiview.change_detection import DepthComparison, ViewPair
from scanmend.app.multiview.views import get_relative_pose
from scanmend.app.tasks.poses.layer import Pose, compute_amodal_box, create_pose_layer, get_poses
from scanmend.app.tasks.poses.mesh_library import CadMesh, MeshLibrary
from scanmend.app.tasks.poses.rendering import render_pose

_MAX_DUPLICATE_DISTANCE_RATIO = 0.1
"""Two poses are one instance if their ADD-S distance is below this fraction of the mesh's diagonal."""
_MAX_COMPARED_VERTICES = 2000
_LABEL_ERROR_RESIDUALS = 3
"""A label's own error is taken as this many times its median residual in the view where it was approved."""
_MIN_SUPPORT_RATIO = 0.25
"""A part behind a new occluder requires this many supporting pixels for each pixel that the occluder covers."""


@dataclass(frozen=True)
class _Observation:
    """One approved pose, in the camera frame of `scan`."""

    scan: Scan
    pose: Pose


class PosePropagator:
    """The distinct instances among the approved poses of a scene's views."""

    def __init__(self, library: MeshLibrary, sources: Sequence[tuple[Scan, LayerMetadata]]) -> None:
        self._library = library
        self._instances: dict[int, list[_Observation]] = {}
        for scan, metadata in sources:
            self._add_source([_Observation(scan, pose) for pose in get_poses(metadata)])

    def label_view(self, scan: Scan) -> tuple[np.ndarray, LayerMetadata]:
        """Return the layer of the instances that are consistent with `scan`.

        Its status is the highest that it may be given: "draft" if any instance was rejected, and "approved" otherwise.
        """
        sources = {observation.scan for observations in self._instances.values() for observation in observations}
        pairs = {source: ViewPair(source, scan) for source in sources}
        poses = []
        for instance_id, observations in self._instances.items():
            for observation in observations:
                pair, pose = pairs[observation.scan], observation.pose
                if _verify_pose(pair, self._library.get_mesh(pose.object), pose):
                    poses.append(Pose(pose.object, pair.source_to_target @ pose.pose, instance_id))
                    break
        is_complete = len(poses) == len(self._instances)
        return create_pose_layer(
            scan, self._library, poses, LayerMetadata("multi-view", "approved" if is_complete else "draft")
        )

    def _add_source(self, observations: Sequence[_Observation]) -> None:
        """Match one view's `observations` to the known instances one to one, nearest first, and add the rest."""
        candidates = sorted(
            (distance, index, instance_id)
            for index, observation in enumerate(observations)
            for instance_id, known in self._instances.items()
            if (distance := self._compute_distance_ratio(observation, known[0])) <= _MAX_DUPLICATE_DISTANCE_RATIO
        )
        matches: dict[int, int] = {}
        for _, index, instance_id in candidates:
            if index not in matches and instance_id not in matches.values():
                matches[index] = instance_id
        for index, observation in enumerate(observations):
            instance_id = matches.get(index, observation.pose.id)
            if index not in matches and instance_id in self._instances:
                instance_id = max(*self._instances, *(other.pose.id for other in observations)) + 1
            self._instances.setdefault(instance_id, []).append(observation)

    def _compute_distance_ratio(self, observation: _Observation, reference: _Observation) -> float:
        """Return the ADD-S distance between two observations over the mesh's diagonal; infinite if they are apart."""
        from scipy.spatial import KDTree

        if observation.pose.object != reference.pose.object:
            return np.inf
        relative_pose = get_relative_pose(observation.scan, reference.scan)
        pose = replace(observation.pose, pose=relative_pose @ observation.pose.pose)
        box, reference_box = compute_amodal_box(pose, self._library), compute_amodal_box(reference.pose, self._library)
        diagonal = float(np.linalg.norm(box.size))
        centre_distance = np.linalg.norm(box.centre - reference_box.centre)
        if centre_distance > diagonal / 2:
            return np.inf
        vertices = self._library[pose.object].geometry[0]
        vertices = vertices[:: len(vertices) // _MAX_COMPARED_VERTICES + 1]
        reference_tree = KDTree(transform_points(reference.pose.pose, vertices))
        distances = reference_tree.query(transform_points(pose.pose, vertices))[0]
        # Boxes this close intersect whatever their rotations, as when a part is labelled flipped in one view.
        intersects = centre_distance < box.size[2] / 2
        return min(float(np.mean(distances)) / diagonal, _MAX_DUPLICATE_DISTANCE_RATIO if intersects else np.inf)


def _verify_pose(pair: ViewPair, mesh: CadMesh, pose: Pose) -> bool:
    """Return whether `pose`, in the frame of `pair.source`, is consistent with the depth of `pair.target`."""
    margin = _LABEL_ERROR_RESIDUALS * pose.residual_m
    in_source = _compare_rendering(pair, pair.source, mesh, pose.pose, margin)
    in_target = _compare_rendering(pair, pair.target, mesh, pair.source_to_target @ pose.pose, margin)
    # A transparent or specular part violates free space in the view where it was approved, too.
    violation_increase = _compute_violation_fraction(in_target) - _compute_violation_fraction(in_source)
    if violation_increase > pair.config.max_violation_fraction:
        return False
    is_occluded = np.isfinite(in_target.differences) & ~in_target.is_supported & ~in_target.is_in_free_space
    occluder_points = pair.target.get_points_at(in_target.pixel_indices[is_occluded])
    new_occluder_count = np.count_nonzero(pair.compare_with_source(occluder_points).is_in_free_space)
    return bool(np.count_nonzero(in_target.is_supported) >= _MIN_SUPPORT_RATIO * new_occluder_count)


def _compare_rendering(pair: ViewPair, scan: Scan, mesh: CadMesh, pose: np.ndarray, margin: float) -> DepthComparison:
    """Compare the surface of `mesh` that faces `scan`, at the 4 x 4 `pose` in its camera frame, with its depth."""
    rendering = render_pose(scan, mesh, pose)
    rows, columns = np.nonzero(rendering.depth)
    row_window, column_window = rendering.window
    depths = rendering.depth[rows, columns]
    return pair.compare_depth(
        scan, scan.camera.unproject_pixels(columns + column_window.start, rows + row_window.start, depths), margin
    )


def _compute_violation_fraction(comparison: DepthComparison) -> float:
    violation_count = int(np.count_nonzero(comparison.is_in_free_space))
    return violation_count / max(violation_count + int(np.count_nonzero(comparison.is_supported)), 1)
