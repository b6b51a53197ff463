"""Estimate camera poses by point-to-plane ICP between neighbouring views, followed by pose graph optimisation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import cv2
import numpy as np
import open3d as o3d

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.scan import Scan
from scanmend.app.core.surface_geometry import compute_normals
from scanmend.app.multiview.views import find_nearest_views, sample_points
from scanmend.app.utils.progress import ProgressCallback

_registration = o3d.pipelines.registration


@dataclass(frozen=True)
class AlignmentConfig:
    """Parameters of scan alignment. Correspondence distances are in voxels, one for each ICP stage."""

    min_overlap_fraction: float = 0.25
    """With less overlap, ICP converges as readily to a wrong pose."""
    scene_resolution: int = 150
    """Voxels along the scene's diagonal. Downsampling speeds up ICP and averages noise."""
    coarse_voxel_factor: int = 4
    min_coarse_distance: float = 3
    """Stages with at least this correspondence distance use the coarse cloud."""
    coarse_iteration_count: int = 30
    fine_iteration_count: int = 12
    neighbour_count: int = 4
    """Views that each view is registered to."""
    initial_rotation_radians: float = 0.5
    """ICP is local, so unposed scans are also initialised with this rotation, each way about x and y."""
    search_distances: tuple[float, ...] = (25, 10, 4)
    sequence_distances: tuple[float, ...] = (2,)
    refinement_distances: tuple[float, ...] = (5, 2, 1)
    prior_information: float = 1e-3
    """The weight of the initial relative poses, which constrain the views that overlap no other."""


def create_oriented_cloud(scan: Scan) -> Any:
    """Create an Open3D cloud of the valid points of `scan` and their normals, in metres in the camera frame."""
    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(scan.points[scan.valid].astype(np.float64)))
    cloud.normals = o3d.utility.Vector3dVector(compute_normals(scan)[scan.valid].astype(np.float64))
    return cloud


class _CentredCloud:
    """A downsampled scan whose median is the origin, because ICP's small-angle approximation fails far from it."""

    def __init__(self, scan: Scan, voxel_size: float, config: AlignmentConfig) -> None:
        cloud = create_oriented_cloud(scan).voxel_down_sample(voxel_size).normalize_normals()
        self.voxel_size, self._config = voxel_size, config
        self.to_camera = np.eye(4)
        self.to_camera[:3, 3] = np.median(np.asarray(cloud.points), axis=0)
        self.to_file_frame = scan.source_transform @ self.to_camera
        self.fine = cloud.translate(-self.to_camera[:3, 3])
        self.coarse = self.fine.voxel_down_sample(config.coarse_voxel_factor * voxel_size).normalize_normals()

    def run_icp(self, target: Self, initial_transform: np.ndarray, max_distances: Sequence[float]) -> Any:
        """Register this cloud to `target`, with one stage for each of `max_distances`, in voxels."""
        config, transform = self._config, initial_transform
        for max_distance in max_distances:
            is_coarse = max_distance >= config.min_coarse_distance
            clouds = (self.coarse, target.coarse) if is_coarse else (self.fine, target.fine)
            max_distance_m = max_distance * self.voxel_size
            estimation = _registration.TransformationEstimationPointToPlane(_registration.TukeyLoss(max_distance_m))
            iteration_count = config.coarse_iteration_count if is_coarse else config.fine_iteration_count
            criteria = _registration.ICPConvergenceCriteria(1e-4, 1e-4 * self.voxel_size, iteration_count)
            result = _registration.registration_icp(*clouds, max_distance_m, transform, estimation, criteria)
            transform = result.transformation
        return result


def align_scans(
    scans: Sequence[Scan], progress_callback: ProgressCallback, config: AlignmentConfig | None = None
) -> list[np.ndarray]:
    """Return a 4 x 4 camera-to-world pose for each of `scans`. Existing poses are refined, with the first fixed."""
    config = config or AlignmentConfig()
    extents = [np.ptp(np.percentile(sample_points(scan, 2000), (5, 95), axis=0), axis=0) for scan in scans]
    voxel_size = float(np.median(np.linalg.norm(extents, axis=1))) / config.scene_resolution
    clouds = [_CentredCloud(scan, voxel_size, config) for scan in scans]

    def convert_to_camera_poses(cloud_poses: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [pose @ np.linalg.inv(cloud.to_camera) for pose, cloud in zip(cloud_poses, clouds, strict=True)]

    poses = [scan.pose @ cloud.to_camera for scan, cloud in zip(scans, clouds, strict=True) if scan.pose is not None]
    poses = poses or _register_sequence(clouds, config, progress_callback)
    posed_scans = [replace(scan, pose=pose) for scan, pose in zip(scans, convert_to_camera_poses(poses), strict=True)]
    neighbours = find_nearest_views(posed_scans, config.neighbour_count)
    pairs = sorted({(min(index, other), max(index, other)) for index, row in enumerate(neighbours) for other in row})
    return convert_to_camera_poses(_optimise_pose_graph(clouds, poses, pairs, config, progress_callback))


def _register_sequence(
    clouds: Sequence[_CentredCloud], config: AlignmentConfig, progress_callback: ProgressCallback
) -> list[np.ndarray]:
    """Return initial cloud-to-world poses by registering each of `clouds` to the previous one."""
    rotations = [np.eye(4) for _ in range(5)]
    for rotation, axis in zip(rotations[1:], np.vstack([np.eye(3)[:2], -np.eye(3)[:2]]), strict=True):
        rotation[:3, :3] = cv2.Rodrigues(config.initial_rotation_radians * axis)[0]
    poses, previous_transform = [clouds[0].to_file_frame], np.eye(4)
    for index in progress_callback(range(1, len(clouds)), len(clouds) - 1):
        source, target = clouds[index], clouds[index - 1]
        constant_velocity = np.linalg.inv(target.to_file_frame) @ previous_transform @ source.to_file_frame
        hypotheses = [
            source.run_icp(target, initial_transform, config.search_distances)
            for initial_transform in (constant_velocity, *rotations)
        ]
        best_hypothesis = max(hypotheses, key=lambda hypothesis: hypothesis.fitness)
        result = source.run_icp(target, best_hypothesis.transformation, config.sequence_distances)
        if result.fitness < config.min_overlap_fraction:
            raise ScanmendError(
                f"Scans {index} and {index + 1} overlap by {result.fitness:.0%}, and ICP requires "
                f"{config.min_overlap_fraction:.0%}. Add pose files for them."
            )
        poses.append(poses[-1] @ result.transformation)
        previous_transform = target.to_file_frame @ result.transformation @ np.linalg.inv(source.to_file_frame)
    return poses


def _optimise_pose_graph(
    clouds: Sequence[_CentredCloud],
    poses: Sequence[np.ndarray],
    pairs: Sequence[tuple[int, int]],
    config: AlignmentConfig,
    progress_callback: ProgressCallback,
) -> list[np.ndarray]:
    """Register each of the index `pairs`, and return the cloud-to-world poses that best fit all the results."""
    graph, voxel_size = _registration.PoseGraph(), clouds[0].voxel_size
    graph.nodes.extend([_registration.PoseGraphNode(pose) for pose in poses])
    for source_index, target_index in progress_callback(pairs, len(pairs)):
        source, target = clouds[source_index], clouds[target_index]
        initial_transform = np.linalg.inv(poses[target_index]) @ poses[source_index]
        result = source.run_icp(target, initial_transform, config.refinement_distances)
        if result.fitness >= config.min_overlap_fraction:
            transform = result.transformation
            information = _registration.get_information_matrix_from_point_clouds(
                source.fine, target.fine, voxel_size, transform
            )
            graph.edges.append(_registration.PoseGraphEdge(source_index, target_index, transform, information))
    for index in range(1, len(poses)):
        prior = np.linalg.inv(poses[index]) @ poses[index - 1]
        graph.edges.append(_registration.PoseGraphEdge(index - 1, index, prior, config.prior_information * np.eye(6)))
    with o3d.utility.VerbosityContextManager(o3d.utility.VerbosityLevel.Error):
        _registration.global_optimization(
            graph,
            _registration.GlobalOptimizationLevenbergMarquardt(),
            _registration.GlobalOptimizationConvergenceCriteria(),
            _registration.GlobalOptimizationOption(voxel_size, reference_node=0),
        )
    return [np.array(node.pose) for node in graph.nodes]
