"""Choose the best pose of one mesh among its neighbours, from the candidates of `local_search`."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import cv2
import numpy as np

from scanmend.inference.poses import collisions, local_search
from scanmend.inference.poses.colours import align_colours
from scanmend.inference.poses.config import DEFAULT_CONFIG, AlternativeConfig
from scanmend.inference.poses.hypotheses import generate_alternatives
from scanmend.inference.poses.occupancy import Hypothesis, build_occupancy
from scanmend.inference.poses.selection import compute_priority
from scanmend.inference.poses.template import Template
from scanmend.inference.poses.transforms import transform_points
from scanmend.inference.poses.verification import PoseVerifier

type Rank = Callable[[Hypothesis], float]

_SEARCH_RADIUS_RATIO = 0.7
"""The radius around a click that is searched, in diameters."""
_MISS_LOGIT = 6
"""The penalty for each sample spacing by which a pose misses the clicked pixel, up to `_MAX_MISS_DISTANCE`."""
_MAX_MISS_DISTANCE = 5
_MASK_LOGIT = 8
_DISPLACEMENT_LOGIT = 5
"""The penalty for each diameter by which refinement moves the mesh in the image."""
_UNREFINED_LOGIT = 0.5
_SEED_COUNT = 2
_MAX_TESTED_COUNT = 25
_ALL_ALTERNATIVES = AlternativeConfig(min_relative_score=0, refined_count=14)


class LocalFitter:
    """Fits `template` to the scene of `verifier`, without moving it into any of `neighbours`."""

    def __init__(self, template: Template, verifier: PoseVerifier, neighbours: Sequence[collisions.PosedMesh]) -> None:
        self._template = template
        self._verifier = verifier
        self._neighbours = neighbours
        self.shape = verifier.scene.depth.shape
        max_area = DEFAULT_CONFIG.max_competing_area_ratio * template.area
        occupants = [verifier.score_poses(0, other, [pose])[0] for other, pose in neighbours if other.area < max_area]
        self._occupancy = build_occupancy(self.shape, occupants)

    def score_poses(self, poses: Iterable[np.ndarray]) -> list[Hypothesis]:
        """Score 4 x 4 mesh-to-camera `poses` among the neighbours."""
        return self._verifier.score_poses(0, self._template, poses, self._occupancy)

    def fit_at_pixel(self, mask: np.ndarray, effort: float) -> tuple[float, Hypothesis]:
        """Return the best hypothesis that covers the centre of the H x W `mask`, after its rank among meshes."""
        row, column = np.argwhere(mask).mean(axis=0).round().astype(int).tolist()
        dropped_poses = local_search.generate_at_pixel(self._template, self._verifier, row, column)
        depth = transform_points(dropped_poses[0], self._template.centre[None])[0, 2]
        radius = _SEARCH_RADIUS_RATIO * self._verifier.scene.intrinsics[0] * self._template.diameter / depth
        region = cv2.circle(np.zeros(self.shape, np.uint8), (column, row), int(np.clip(radius, 2, 1e4)), 1, -1)

        def rank_hypothesis(hypothesis: Hypothesis) -> float:
            rows, columns = np.divmod(hypothesis.visible_pixels, self.shape[1])
            distance = np.hypot(rows - row, columns - column).min(initial=np.inf) / (hypothesis.stride + 1)
            return hypothesis.logit - _MISS_LOGIT * np.clip(distance - 1, 0, _MAX_MISS_DISTANCE)

        return self._fit_in_region(region > 0, dropped_poses, rank_hypothesis, effort)

    def fit_in_mask(self, mask: np.ndarray, effort: float) -> tuple[float, Hypothesis]:
        """Return the best hypothesis that fills the H x W `mask` or its box, after its rank among meshes."""
        pixels = np.argwhere(mask)
        low, high = pixels.min(axis=0), pixels.max(axis=0) + 1
        row, column = pixels[np.linalg.norm(pixels - pixels.mean(axis=0), axis=1).argmin()]

        def rank_hypothesis(hypothesis: Hypothesis) -> float:
            if not len(hypothesis.visible_pixels):
                return -np.inf
            visible = np.column_stack(np.divmod(hypothesis.visible_pixels, self.shape[1]))
            start, stop = visible.min(axis=0), visible.max(axis=0) + hypothesis.stride
            intersection = (np.minimum(stop, high) - np.maximum(start, low)).clip(0).prod()
            box_iou = intersection / ((stop - start).prod() + (high - low).prod() - intersection)
            return hypothesis.logit + _MASK_LOGIT * (box_iou + mask.ravel()[hypothesis.visible_pixels].mean() - 2)

        dropped_poses = local_search.generate_at_pixel(self._template, self._verifier, row, column)
        return self._fit_in_region(mask, dropped_poses, rank_hypothesis, effort)

    def refine_pose(self, pose: np.ndarray) -> np.ndarray:
        """Return the best pose near the 4 x 4 `pose`, or `pose` if all those intersect a neighbour."""
        poses = local_search.generate_near_pose(self._template, self._verifier, pose, self._occupancy)
        current, *candidates = self.score_poses([pose, *poses])

        def rank_hypothesis(hypothesis: Hypothesis) -> float:
            return hypothesis.logit - _DISPLACEMENT_LOGIT * self._measure_displacement(pose, hypothesis.pose)

        candidates.append(current._replace(logit=current.logit - _UNREFINED_LOGIT))
        return next(self._iterate_feasible(candidates, rank_hypothesis), current).pose

    def iterate_alternatives(self, pose: np.ndarray) -> Iterator[np.ndarray]:
        """Yield flipped and shifted versions of the 4 x 4 `pose` that intersect no neighbour, best first."""
        template = self._template
        poses = generate_alternatives(template, self._verifier, pose, self._occupancy, config=_ALL_ALTERNATIVES)
        centre = transform_points(pose, template.centre[None])

        def rank_hypothesis(hypothesis: Hypothesis) -> float:
            distance = np.linalg.norm(transform_points(hypothesis.pose, template.centre[None]) - centre)
            return hypothesis.logit - _DISPLACEMENT_LOGIT * float(distance) / template.diameter

        return (hypothesis.pose for hypothesis in self._iterate_feasible(self.score_poses(poses), rank_hypothesis))

    def _fit_in_region(
        self, region: np.ndarray, dropped_poses: np.ndarray, rank: Rank, effort: float
    ) -> tuple[float, Hypothesis]:
        """Return the best hypothesis by `rank` in `region`. The `dropped_poses` ensure that there is one."""
        template, verifier = self._template, self._verifier
        poses = local_search.generate_in_region(template, verifier, region, self._occupancy, effort)
        candidates = sorted(self.score_poses([*poses, *dropped_poses]), key=rank, reverse=True)
        for seed in candidates[:_SEED_COUNT]:
            candidates += self.score_poses(
                generate_alternatives(template, verifier, seed.pose, self._occupancy, config=DEFAULT_CONFIG.alternative)
            )
        best = next(self._iterate_feasible(candidates, rank), max(candidates, key=rank))
        # Among meshes that all fit badly, the largest is not the likeliest.
        area_bonus = best.score * (compute_priority(best, DEFAULT_CONFIG) - best.logit)
        return rank(best) + area_bonus, best._replace(pose=align_colours(template, verifier.scene, best.pose))

    def _iterate_feasible(self, candidates: list[Hypothesis], rank: Rank) -> Iterator[Hypothesis]:
        """Yield `candidates` by decreasing `rank`. One that intersects a neighbour is replaced by separated copies."""
        queue = sorted(candidates, key=rank)
        for _ in range(_MAX_TESTED_COUNT):
            if not queue:
                return
            mesh = (self._template, (candidate := queue.pop()).pose)
            if collisions.measure_max_penetration(mesh, self._neighbours) <= collisions.MAX_CONTACT_FRACTION:
                yield candidate
            else:
                queue = sorted(
                    [*queue, *self.score_poses(collisions.separate_along_ray(mesh, self._neighbours))], key=rank
                )

    def _measure_displacement(self, pose: np.ndarray, other_pose: np.ndarray) -> float:
        """Return how far the ends of the longest axis move across the view between two poses, in diameters."""
        template = self._template
        ends = template.centre + np.outer([-0.5, 0.5], template.diameter * template.axes[:, 0])
        points = transform_points(np.array([pose, other_pose]), ends)
        rays = points[..., :2] / points[..., 2:].clip(1e-6)
        return float(np.linalg.norm(rays[1] - rays[0], axis=1).mean() * points[1, :, 2].mean() / template.diameter)
