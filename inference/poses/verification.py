"""Score poses against a scene."""

import copy
from collections.abc import Iterable, Sequence
from itertools import chain
from threading import Lock
from typing import Self

import numpy as np

from scanmend.inference.poses import feature_indices as ix
from scanmend.inference.poses.chunks import map_chunks
from scanmend.inference.poses.features import measure_features
from scanmend.inference.poses.foreground import (
    ForegroundMaps,
    choose_window,
    estimate_foreground,
    specialise_foreground,
)
from scanmend.inference.poses.occupancy import Hypothesis, Occupancy, build_occupancy
from scanmend.inference.poses.reflectance import ReflectanceMap, learn_reflectance
from scanmend.inference.poses.scene import ObservedScene
from scanmend.inference.poses.score_network import load_networks
from scanmend.inference.poses.template import Template

_INVISIBLE_LOGIT = -20.0
_MIN_CHUNK_SIZE = 35
_DENSE_INLIER_AREA = 0.45
_MAX_FREE_AREA = 0.15
"""The fraction of its silhouette through which the scan may see, at a correct pose."""
_FREE_AREA_LOGIT = 12
_MAX_OUTSIDE_FRACTION = 0.6
"""Little can contradict a pose of which more is outside the image, and the simulated scenes have few of those."""
_OUTSIDE_LOGIT = 20
_SHARPNESS_RANGE = (0.3, 0.5)
_SHAPE_CORRELATION_RANGE = (1.8, 2.9)
_SHAPE_FACTOR_RANGE = (0.3, 1.5)
_MAX_SEGMENT_SCORE = 0.6


class PoseVerifier:
    """Scores poses in one `scene`, and caches the images that scoring derives from it. It is thread-safe."""

    def __init__(self, scene: ObservedScene) -> None:
        self.scene = scene
        self.empty_occupancy = build_occupancy(scene.depth.shape, [])
        depths = scene.depth[::4, ::4][scene.usable[::4, ::4]]
        self.typical_depth = float(np.median(depths)) if len(depths) else float(scene.depth.max()) or 1
        self.reflectance: ReflectanceMap | None = None
        self._maps_by_window: dict[int, ForegroundMaps] = {}
        self._lock = Lock()

    def get_maps(self, template: Template) -> ForegroundMaps:
        """Return the foreground maps for the size of `template`."""
        window = choose_window(self.scene.intrinsics[0] * template.diameter / self.typical_depth)
        with self._lock:
            if window not in self._maps_by_window:
                self._maps_by_window[window] = estimate_foreground(self.scene, window)
            return self._maps_by_window[window]

    def learn_material(self, template: Template, instances: Sequence[Hypothesis]) -> Self:
        """Return a verifier of `template` that expects the colours and the shading of `instances`."""
        instance_mask = build_occupancy(self.scene.depth.shape, instances).ids > 0
        maps = specialise_foreground(self.scene, self.get_maps(template), instance_mask)
        verifier = copy.copy(self)
        verifier.reflectance = learn_reflectance(
            template, self.scene, np.array([instance.pose for instance in instances])
        )
        verifier._maps_by_window = dict.fromkeys(self._maps_by_window, maps)
        return verifier

    def align_shading(self, template: Template, poses: np.ndarray) -> np.ndarray:
        """Return P x 4 x 4 `poses`, aligned with the shading of the material if that is known."""
        return self.reflectance.align_poses(template, self.scene, poses) if self.reflectance else poses

    def compute_shading_logits(self, template: Template, poses: np.ndarray) -> np.ndarray:
        """Return the part of the logits of P x 4 x 4 `poses` that is due to the material's shading."""
        return (
            self.reflectance.compute_logit_changes(template, self.scene, poses)
            if self.reflectance
            else np.zeros(len(poses))
        )

    def score_poses(
        self, mesh_index: int, template: Template, poses: Iterable[np.ndarray], occupancy: Occupancy | None = None
    ) -> list[Hypothesis]:
        """Score 4 x 4 mesh-to-camera `poses` of `template`, among the neighbours in `occupancy`."""
        matrices = np.array(list(poses), float).reshape(-1, 4, 4)
        maps, features = self.get_maps(template), np.zeros((len(matrices), ix.FEATURE_COUNT))
        neighbours = occupancy or self.empty_occupancy

        def measure_chunk(indices: np.ndarray) -> list[tuple[np.ndarray, np.ndarray, int]]:
            return [
                measure_features(template, self.scene, maps, neighbours, matrices[index], features[index])
                for index in indices
            ]

        footprints = chain.from_iterable(map_chunks(measure_chunk, np.arange(len(matrices)), _MIN_CHUNK_SIZE))
        logits = self.compute_logits(template, matrices, features) + self.compute_shading_logits(template, matrices)
        depth_fits = _compute_depth_fits(features)
        return [
            Hypothesis(mesh_index, pose, float(logit) if len(footprint[0]) else _INVISIBLE_LOGIT, *footprint, depth_fit)
            for pose, logit, footprint, depth_fit in zip(matrices, logits, footprints, depth_fits.tolist(), strict=True)
        ]

    def compute_logits(self, template: Template, poses: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Return the log odds that each of P `poses` is correct, from P x `FEATURE_COUNT` `features`."""
        logits = load_networks().compute_logits(features) - _compute_free_space_penalties(features)
        logits -= _OUTSIDE_LOGIT * np.maximum(features[:, ix.OUTSIDE] - _MAX_OUTSIDE_FRACTION, 0)
        return np.maximum(logits, _compute_min_logits(features))


def _compute_depth_fits(features: np.ndarray) -> np.ndarray:
    """Return `Hypothesis.depth_fit` for each row of `features`."""
    violations = features[:, [ix.NEAR_FREE, ix.FREE, ix.FAR_FREE]].sum(axis=1)
    return features[:, ix.FIT] * (1 - violations) ** 2 * np.minimum(features[:, ix.INLIER_AREA] / _DENSE_INLIER_AREA, 1)


def _compute_free_space_penalties(features: np.ndarray) -> np.ndarray:
    """Return the logit that each pose loses where the scan sees through it. The networks saturate on such poses.

    A camera with a low `DEPTH_SHARPNESS` smooths thin parts into the background, so it proves no free space.
    """
    free_areas = (features[:, ix.FREE] + features[:, ix.FAR_FREE]) * features[:, ix.POINT_AREA]
    weights = np.interp(features[:, ix.DEPTH_SHARPNESS], _SHARPNESS_RANGE, (0, _FREE_AREA_LOGIT))
    return weights * np.maximum(free_areas - _MAX_FREE_AREA, 0)


def _compute_min_logits(features: np.ndarray) -> np.ndarray:
    """Return the log odds that a close fit to a whole segment justifies, even if the mesh is somewhat inaccurate."""
    continuation = features[:, ix.SURFACE_FEATURE_COUNT + ix.FEATURES_PER_CUE * ix.DEPTH_CONTINUATION]
    scores = _compute_depth_fits(features) * features[:, ix.MASK_COVERAGE] * (1 - continuation)
    scores *= (1 - features[:, ix.NEIGHBOUR_SHARED]) * (1 - features[:, ix.FLOOR_PENETRATION])
    # A planar segment fits a face of any mesh.
    scores *= np.interp(features[:, ix.SHAPE_CORRELATION], _SHAPE_CORRELATION_RANGE, _SHAPE_FACTOR_RANGE)
    scores = scores.clip(1e-9, _MAX_SEGMENT_SCORE)
    return np.log(scores / (1 - scores))
