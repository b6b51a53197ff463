"""Interactive pose fitting among neighbours: at a pixel, within a mask, from a rough pose, and by alternatives."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import Literal, NamedTuple

import cv2
import numpy as np

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.rectification import rectify_labels
from scanmend.app.core.scan import Scan
from scanmend.app.tasks.poses.layer import Pose
from scanmend.app.tasks.poses.mesh_library import CadMesh
from scanmend.app.tasks.poses.observation import build_observation, choose_stride
from scanmend.app.tasks.prediction_options import SupportsPredict
from scanmend.inference.poses import collisions, errors
from scanmend.inference.poses.local_fitter import LocalFitter
from scanmend.inference.poses.occupancy import Hypothesis
from scanmend.inference.poses.verification import PoseVerifier

_MIN_DISTINCT_MSSD_RATIO = 0.1
"""Poses are distinct if their MSSD exceeds this fraction of the diameter."""
_MSSD_POINT_COUNT = 40
_MSSD_SYMMETRY_COUNT = 120
_MAX_ALTERNATIVE_COUNT = 5
_GOOD_SCORE = 0.5
_UNCERTAIN_SCORE = 0.15

type Neighbours = Sequence[tuple[CadMesh, Pose]]
"""The other instances in the scan, each with its mesh."""


class FitAssessment(NamedTuple):
    """The agreement of one pose with the scan and with its neighbours."""

    score: float
    """From 0 to 1, on the scale of predicted scores."""
    grade: Literal["good", "uncertain", "bad"]
    colliding_ids: tuple[int, ...]
    """The instance ids of the neighbours that the mesh intersects. Any makes `grade` bad."""


class PoseFitter:
    """Fits meshes to `scan`. Its methods may run `part_model`, so call them on a worker thread."""

    def __init__(self, scan: Scan, part_model: SupportsPredict) -> None:
        scan.require_camera("Placing a mesh")
        if not scan.valid.any():
            raise ScanmendError("The scan has no points, so no mesh can be fitted to it.")
        self.part_model = part_model
        self._scan = scan
        self._get_verifier = cache(lambda stride: PoseVerifier(build_observation(scan, part_model, None, stride)))

    def assess_pose(self, mesh: CadMesh, pose: Pose, neighbours: Neighbours = ()) -> FitAssessment:
        """Score `pose` of `mesh` against the scan, and test it for collisions with `neighbours`."""
        solids = _list_solids(mesh, neighbours)
        posed_meshes = [(other_mesh.template, other.pose) for other_mesh, other in solids]
        nearby_indices = collisions.select_nearby_meshes((mesh.template, pose.pose), posed_meshes)
        score = self._create_fitter(mesh, [solids[index] for index in nearby_indices]).score_poses([pose.pose])[0].score
        colliding_ids = tuple(
            solids[index][1].id
            for index in nearby_indices
            if collisions.measure_penetration((mesh.template, pose.pose), posed_meshes[index])
            > collisions.MAX_CONTACT_FRACTION
        )
        if colliding_ids or score < _UNCERTAIN_SCORE:
            return FitAssessment(score, "bad", colliding_ids)
        return FitAssessment(score, "good" if score > _GOOD_SCORE else "uncertain", ())

    def fit_at_pixel(self, meshes: Sequence[CadMesh], pixel: int, neighbours: Neighbours = ()) -> Pose:
        """Return the best pose, of any of `meshes`, that covers the flat index `pixel`, which needs no point."""
        mask = np.zeros(self._scan.shape, np.uint8)
        mask.flat[pixel] = 1
        # Rectification by nearest neighbour can skip a single pixel.
        dilated = cv2.dilate(mask, np.ones((3, 3), np.uint8))
        return self._fit_best_mesh(meshes, dilated > 0, neighbours, LocalFitter.fit_at_pixel)

    def fit_in_mask(self, meshes: Sequence[CadMesh], mask: np.ndarray, neighbours: Neighbours = ()) -> Pose:
        """Return the best pose, of any of `meshes`, within the H x W boolean `mask`, which may be a filled box."""
        return self._fit_best_mesh(meshes, mask, neighbours, LocalFitter.fit_in_mask)

    def refine_pose(self, mesh: CadMesh, pose: Pose, neighbours: Neighbours = ()) -> Pose:
        """Return the best pose of `mesh` near `pose`. It is `pose` itself if all others intersect `neighbours`."""
        return replace(pose, pose=self._create_fitter(mesh, neighbours).refine_pose(pose.pose))

    def find_alternative_poses(self, mesh: CadMesh, pose: Pose, neighbours: Neighbours = ()) -> list[Pose]:
        """Return other poses of `mesh` at `pose`, best first, distinct up to symmetry and outside `neighbours`."""
        template = mesh.template
        symmetry_transforms = mesh.symmetries.sample_transforms()
        symmetry_transforms = symmetry_transforms[:: len(symmetry_transforms) // _MSSD_SYMMETRY_COUNT + 1]
        model_points = template.sparse_points[:_MSSD_POINT_COUNT]
        distinct_poses = [pose.pose]
        for alternative in self._create_fitter(mesh, neighbours).iterate_alternatives(pose.pose):
            distances = (
                errors.compute_mssd(alternative, other, model_points, symmetry_transforms) for other in distinct_poses
            )
            if all(distance > _MIN_DISTINCT_MSSD_RATIO * template.diameter for distance in distances):
                distinct_poses.append(alternative)
            if len(distinct_poses) > _MAX_ALTERNATIVE_COUNT:
                break
        return [replace(pose, pose=alternative) for alternative in distinct_poses[1:]]

    def _fit_best_mesh(
        self,
        meshes: Sequence[CadMesh],
        mask: np.ndarray,
        neighbours: Neighbours,
        fit: Callable[[LocalFitter, np.ndarray, float], tuple[float, Hypothesis]],
    ) -> Pose:
        """Return the highest-ranked result of `fit` for each of `meshes`, with the H x W `mask` on its pixel grid."""
        rectified_mask = rectify_labels(self._scan, mask).astype(np.float32)
        if not meshes or not rectified_mask.any():
            raise ScanmendError("Select a mesh, and a region of the scan that is not empty.")
        results = []
        for mesh in meshes:
            fitter = self._create_fitter(mesh, neighbours)
            grid_mask = cv2.resize(rectified_mask, fitter.shape[::-1], interpolation=cv2.INTER_AREA)
            results.append(fit(fitter, grid_mask >= grid_mask.max() / 2, max(1 / len(meshes), 0.35)))
        best_index = max(range(len(meshes)), key=lambda index: results[index][0])
        return Pose(meshes[best_index].name, results[best_index][1].pose)

    def _create_fitter(self, mesh: CadMesh, neighbours: Neighbours) -> LocalFitter:
        solids = [(other_mesh.template, other.pose) for other_mesh, other in _list_solids(mesh, neighbours)]
        return LocalFitter(mesh.template, self._get_verifier(choose_stride(self._scan, mesh.template.diameter)), solids)


def _list_solids(mesh: CadMesh, neighbours: Iterable[tuple[CadMesh, Pose]]) -> Neighbours:
    """Return the `neighbours` that `mesh` must not intersect. The mesh of a container may fill its own cavity."""
    return [(other_mesh, other) for other_mesh, other in neighbours if other_mesh.is_container == mesh.is_container]
