"""Pose estimation with Open3D and with OpenCV. Both get the scan without its dominant plane, and end with ICP."""

from functools import cache
from typing import Any

import cv2
import numpy as np
import open3d as o3d

from scanmend import Scan
from scanmend.app.core.surface_geometry import compute_normals
from scanmend.app.tasks.poses.mesh_library import CadMesh
from scanmend.inference.parts.features import compute_height_above_plane

registration = o3d.pipelines.registration

type PointCloud = Any
"""An `open3d.geometry.PointCloud`. Open3D has no type annotations."""

_MIN_FOREGROUND_POINTS = 2000
_PPF_HYPOTHESIS_COUNT = 20


def estimate_pose_open3d(scan: Scan, mesh: CadMesh, spacing_ratio: float) -> np.ndarray:
    """Return the 4 x 4 mesh-to-camera pose from FPFH, RANSAC and ICP, on points `spacing_ratio` diameters apart."""
    o3d.utility.random.seed(0)
    spacing = spacing_ratio * mesh.diameter
    model, scene = _sample_model(mesh, spacing), _sample_scene(scan, spacing)
    checkers = [
        registration.CorrespondenceCheckerBasedOnEdgeLength(0.9),
        registration.CorrespondenceCheckerBasedOnDistance(1.5 * spacing),
    ]
    coarse_result = registration.registration_ransac_based_on_feature_matching(
        model,
        scene,
        _compute_fpfh_features(model, spacing),
        _compute_fpfh_features(scene, spacing),
        mutual_filter=False,
        max_correspondence_distance=1.5 * spacing,
        checkers=checkers,
        criteria=registration.RANSACConvergenceCriteria(200_000, 0.999),
    )
    return np.array(_run_icp(model, scene, coarse_result.transformation, spacing).transformation)


def estimate_pose_opencv(scan: Scan, mesh: CadMesh, spacing_ratio: float) -> np.ndarray:
    """Return the 4 x 4 mesh-to-camera pose from point-pair voting: the top hypothesis with the best ICP fitness."""
    spacing = spacing_ratio * mesh.diameter
    model, scene = _sample_model(mesh, spacing / 2), _sample_scene(scan, spacing / 2)
    scene_diagonal = float(np.linalg.norm(scene.get_axis_aligned_bounding_box().get_extent()))
    detector = _train_ppf_detector(mesh, spacing_ratio)
    hypotheses = detector.match(_stack_points_and_normals(scene), 1 / 10, 1.5 * spacing / scene_diagonal)
    results = [
        _run_icp(model, scene, np.array(hypothesis.pose), spacing / 2)
        for hypothesis in hypotheses[:_PPF_HYPOTHESIS_COUNT]
    ]
    return np.array(max(results, key=lambda result: result.fitness).transformation) if results else np.eye(4)


def _downsample_points(points: np.ndarray, normals: np.ndarray, spacing: float) -> PointCloud:
    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(points.astype(float)))
    cloud.normals = o3d.utility.Vector3dVector(normals.astype(float))
    return cloud.voxel_down_sample(spacing).normalize_normals()


def _sample_scene(scan: Scan, spacing: float) -> PointCloud:
    height = compute_height_above_plane(scan.depth, scan.valid, scan.camera.focal_length)
    foreground = scan.valid & (height > 4) & (scan.depth < 1.5 * scan.median_depth)
    mask = foreground if foreground.sum() > _MIN_FOREGROUND_POINTS else scan.valid
    return _downsample_points(scan.points[mask], compute_normals(scan, 7)[mask], spacing)


@cache
def _sample_model(mesh: CadMesh, spacing: float) -> PointCloud:
    return _downsample_points(mesh.template.points, mesh.template.normals, spacing)


def _run_icp(model: PointCloud, scene: PointCloud, initial_pose: np.ndarray, max_distance: float) -> Any:
    estimation = registration.TransformationEstimationPointToPlane()
    return registration.registration_icp(model, scene, max_distance, initial_pose, estimation)


def _compute_fpfh_features(cloud: PointCloud, spacing: float) -> Any:
    return registration.compute_fpfh_feature(cloud, o3d.geometry.KDTreeSearchParamHybrid(5 * spacing, 100))


def _stack_points_and_normals(cloud: PointCloud) -> np.ndarray:
    return np.hstack([cloud.points, cloud.normals]).astype(np.float32)


@cache
def _train_ppf_detector(mesh: CadMesh, spacing_ratio: float) -> Any:
    detector = cv2.ppf_match_3d.PPF3DDetector(spacing_ratio, spacing_ratio)  # type: ignore[attr-defined]
    detector.trainModel(_stack_points_and_normals(_sample_model(mesh, spacing_ratio * mesh.diameter / 2)))
    return detector
