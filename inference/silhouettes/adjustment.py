"""Bundle adjustment of cameras on the tangency residuals of their silhouettes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from scanmend.inference.silhouettes.silhouettes import Silhouettes
from scanmend.inference.silhouettes.tangency import PARAMETER_COUNT, Tangencies, compute_tangencies

POSE_PARAMETER_COUNT = PARAMETER_COUNT - 1
_MAX_STEP = 0.3
"""Of any parameter in one iteration, in radians, object radii or log units."""
_FOCAL_SCALE_LIMITS = 0.2, 12.0
_MIN_DAMPING, _MAX_DAMPING = 4.0, 1e5
_MAX_ATTEMPT_COUNT = 2
"""Steps that one Levenberg-Marquardt iteration tries."""
_MISSING_RESIDUAL_LOSS = 0.7
"""The loss of an unavailable constraint. At 0, cameras could lower their cost by losing constraints."""
_MIN_CONSTRAINT_WEIGHT = 0.5
_COST_LOSS_SCALE = 0.005
_MIN_PLANE_ANGLE = 0.08
"""The root mean square angle, in radians, by which the cameras must deviate from any plane through the object."""


@dataclass(frozen=True, eq=False)
class CameraSet:
    """V cameras with their silhouettes. After `centre_world`, the object is at the origin and has a radius of 1."""

    silhouettes: Silhouettes
    poses: np.ndarray
    """V x 3 x 4, world-to-camera."""
    focal_scale: float = 1
    """Multiplies the focal lengths with which `silhouettes` were normalised."""

    def __len__(self) -> int:
        return len(self.poses)

    @cached_property
    def pairs(self) -> np.ndarray:
        """P x 2 indices of all pairs of views."""
        return np.column_stack(np.triu_indices(len(self), 1))

    @cached_property
    def tangencies(self) -> Tangencies:
        """The constraints of `pairs`."""
        return compute_tangencies(self.silhouettes, self.poses, np.arange(len(self)), self.pairs, self.focal_scale)

    @cached_property
    def view_errors(self) -> np.ndarray:
        """V: the median absolute residual of each view, in object radii."""
        residuals = np.full((len(self), len(self), 2), np.inf)
        tangencies, (first, second) = self.tangencies, self.pairs.T
        residuals[first, second] = residuals[second, first] = np.where(
            tangencies.weights > _MIN_CONSTRAINT_WEIGHT, np.abs(tangencies.residuals), np.inf
        )
        return compute_finite_median(residuals.reshape(len(self), -1))

    @property
    def error(self) -> float:
        """The median of `view_errors`."""
        return float(np.median(self.view_errors))

    @cached_property
    def cost(self) -> float:
        """The mean loss of all residuals, by which solutions for the same silhouettes are compared."""
        return float(compute_losses(self.tangencies, _COST_LOSS_SCALE).mean())

    @property
    def is_planar(self) -> bool:
        """Whether the cameras lie in one plane with the object. Any silhouettes then have small residuals."""
        directions = -np.einsum("nji,nj->ni", self.poses[:, :, :3], self.poses[:, :, 3])
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        return bool(np.linalg.eigvalsh(directions.T @ directions / len(self))[0] < _MIN_PLANE_ANGLE**2)

    def select_views(self, indices: Sequence[int] | np.ndarray) -> CameraSet:
        """Return the cameras at `indices`, in that order."""
        return CameraSet(self.silhouettes.select_views(indices), self.poses[indices], self.focal_scale)

    def centre_world(self) -> CameraSet:
        """Return the cameras in the translated and scaled world from `locate_object`."""
        centre, radius = self.locate_object()
        poses = self.poses.copy()
        poses[:, :, 3] = poses @ np.append(centre, 1) / radius
        return replace(self, poses=poses)

    def locate_object(self) -> tuple[np.ndarray, float]:
        """Return the object's centre and radius, triangulated from the centres and radii of its silhouettes."""
        planes = self.poses[:, :2] - self.silhouettes.centres[..., None] / self.focal_scale * self.poses[:, 2:]
        centre = np.linalg.lstsq(planes[..., :3].reshape(-1, 3), -planes[..., 3].ravel())[0]
        depths = np.abs(self.poses[:, 2] @ np.append(centre, 1))
        return centre, max(float(np.median(depths * self.silhouettes.radii)) / self.focal_scale, 1e-9)


def compute_finite_median(values: np.ndarray) -> np.ndarray:
    """Return the upper median of the finite entries in each row of N x M `values`, or infinity if there are none."""
    return np.sort(values)[np.arange(len(values)), np.isfinite(values).sum(axis=1) // 2]


def aim_cameras(
    silhouettes: Silhouettes, view_indices: np.ndarray, rotations: np.ndarray, focal_scale: float
) -> np.ndarray:
    """Return N x 3 x 4 poses with N x 3 x 3 `rotations`, in which a unit ball at the origin matches each silhouette."""
    rays = np.column_stack([silhouettes.centres[view_indices], np.full(len(view_indices), focal_scale)])
    return np.concatenate([rotations, (rays / silhouettes.radii[view_indices, None])[..., None]], axis=2)


def apply_increments(poses: np.ndarray, increments: np.ndarray) -> np.ndarray:
    """Return N x 3 x 4 `poses` updated by N x `POSE_PARAMETER_COUNT` `increments`, each limited to `_MAX_STEP`."""
    increments = increments / np.maximum(np.abs(increments).max(axis=1, keepdims=True) / _MAX_STEP, 1)
    translations = poses[:, :, 3] * np.exp(increments[:, 5:])
    translations[:, :2] += increments[:, 3:5]
    rotations = Rotation.from_rotvec(increments[:, :3]).as_matrix() @ poses[:, :, :3]
    return np.concatenate([rotations, translations[..., None]], axis=2)


def compute_losses(tangencies: Tangencies, loss_scale: float) -> np.ndarray:
    """Return the Cauchy loss of each residual of `tangencies`, with `loss_scale` in object radii."""
    losses = np.log1p(np.square(tangencies.residuals / loss_scale))
    return tangencies.weights * (losses - _MISSING_RESIDUAL_LOSS) + _MISSING_RESIDUAL_LOSS


def compute_robust_weights(tangencies: Tangencies, loss_scale: float) -> np.ndarray:
    """Return the P x 2 least-squares weights of a Cauchy loss with `loss_scale`, in object radii."""
    return tangencies.weights / (loss_scale**2 + tangencies.residuals**2)


def build_normal_equations(cameras: CameraSet, loss_scale: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the Gauss-Newton Hessian and the gradient, over each camera's pose parameters and then the focal scale."""
    view_count, tangencies, (first, second) = len(cameras), cameras.tangencies, cameras.pairs.T
    jacobians = np.zeros((view_count, view_count, 2, PARAMETER_COUNT))
    jacobians[first, second], jacobians[second, first] = tangencies.jacobians[:, :, 0], tangencies.jacobians[:, :, 1]
    weights, residuals = np.zeros((2, view_count, view_count, 2))
    weights[first, second] = weights[second, first] = compute_robust_weights(tangencies, loss_scale)
    residuals[first, second] = residuals[second, first] = tangencies.residuals
    weighted = jacobians * weights[..., None]
    blocks = weighted.mT @ jacobians.swapaxes(0, 1)
    weighted = weighted.reshape(view_count, -1, PARAMETER_COUNT).mT
    blocks[np.diag_indices(view_count)] = weighted @ jacobians.reshape(view_count, -1, PARAMETER_COUNT)
    gradients = (weighted @ residuals.reshape(view_count, -1, 1))[..., 0]
    hessian = np.empty((POSE_PARAMETER_COUNT * view_count + 1,) * 2)
    hessian[:-1, :-1] = blocks[:, :, :-1, :-1].swapaxes(1, 2).reshape(len(hessian) - 1, -1)
    hessian[-1, :-1] = hessian[:-1, -1] = blocks[:, :, :-1, -1].sum(axis=1).ravel()
    hessian[-1, -1] = blocks[:, :, -1, -1].sum()
    return hessian, np.append(gradients[:, :-1], gradients[:, -1].sum())


class MotionModel:
    """The degrees of freedom of an adjustment. This base class lets every camera move freely."""

    def reduce_equations(
        self, cameras: CameraSet, hessian: np.ndarray, gradient: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Convert the result of `build_normal_equations` to this model's parameters, of which focal scale is last."""
        return hessian, gradient

    def move_poses(self, poses: np.ndarray, step: np.ndarray) -> np.ndarray:
        """Return V x 3 x 4 `poses` updated by `step`, which has all this model's parameters but the focal scale."""
        return apply_increments(poses, step.reshape(len(poses), -1))


_FREE_MOTION = MotionModel()


def adjust_cameras(
    cameras: CameraSet,
    loss_scales: Sequence[float],
    prior_deviations: np.ndarray | float = np.inf,
    motion: MotionModel = _FREE_MOTION,
) -> CameraSet:
    """Refine the poses and the focal scale, by one Levenberg-Marquardt iteration for each of `loss_scales`.

    `prior_deviations` are Gaussian priors on the total change in each parameter of `motion`.
    """
    total_step, damping = np.zeros(1), _MIN_DAMPING
    for loss_scale in loss_scales:
        hessian, gradient = motion.reduce_equations(cameras, *build_normal_equations(cameras, loss_scale))
        precisions = np.broadcast_to(prior_deviations, gradient.shape) ** -2.0
        cost = compute_losses(cameras.tangencies, loss_scale).sum() + (precisions * total_step**2).sum()
        for _ in range(_MAX_ATTEMPT_COUNT):
            step = -np.linalg.solve(hessian + np.diag(precisions + damping), gradient + precisions * total_step)
            step /= max(np.abs(step).max() / _MAX_STEP, 1)
            poses = motion.move_poses(cameras.poses, step[:-1])
            focal_scale = float(np.clip(cameras.focal_scale * np.exp(step[-1]), *_FOCAL_SCALE_LIMITS))
            poses[:, 2, 3] *= focal_scale / cameras.focal_scale
            candidate = CameraSet(cameras.silhouettes, poses, focal_scale)
            if compute_losses(candidate.tangencies, loss_scale).sum() + precisions @ (total_step + step) ** 2 < cost:
                cameras, total_step, damping = candidate, total_step + step, max(damping / 5, _MIN_DAMPING)
                break
            damping = min(10 * damping, _MAX_DAMPING)
    return cameras


def compute_rotation_angles(first_poses: np.ndarray, second_poses: np.ndarray) -> np.ndarray:
    """Return the N x M angles in degrees between the rotations of N `first_poses` and M `second_poses`."""
    traces = first_poses[:, :, :3].reshape(-1, 9) @ second_poses[:, :, :3].reshape(-1, 9).T
    return np.degrees(np.arccos(((traces - 1) / 2).clip(-1, 1)))


def compute_rotation_errors(poses: np.ndarray, reference_poses: np.ndarray) -> np.ndarray:
    """Return each view's median error in degrees, in its rotations relative to the others. The worlds can differ."""
    world_rotations = reference_poses[:, :, :3].mT @ poses[:, :, :3]
    angles = compute_rotation_angles(world_rotations, world_rotations)
    np.fill_diagonal(angles, np.inf)
    return compute_finite_median(angles)
