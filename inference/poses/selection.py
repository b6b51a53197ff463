"""Select a consistent set of instances from overlapping hypotheses."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from scanmend.inference.poses.collisions import measure_penetration, select_nearby_meshes
from scanmend.inference.poses.config import SearchConfig
from scanmend.inference.poses.occupancy import Hypothesis, expand_pixels
from scanmend.inference.poses.template import Template

_MAX_RIVAL_LOGIT_DEFICIT = 1.5
_GOOD_DEPTH_FIT_RANGE = (0.5, 0.7)
_DEPTH_FIT_LOGIT = 40
_MESH_SIZE_LOGIT = 1.5
_CLOSE_DEPTH_FIT = 0.72
_CLOSE_DEPTH_FIT_RAMP = 0.08
_REFERENCE_COUNT = 5
_REFERENCE_LOGIT_RANGE = (1.5, 2.5)
_MARGINAL_LOGIT_RANGE = (0, 1.5)
_MIN_COPY_COUNT = 3
_PRESENCE_LOGIT_RANGE = (-0.85, -0.4)
_WEAK_SUPPORT_LOGIT_RANGE = (0.8, 1.5)
_IMAGE_ONLY_DEPTH_FIT_RANGE = (0.15, 0.3)
_MAX_COPY_BONUS = 0.7


def compute_priority(hypothesis: Hypothesis, config: SearchConfig) -> float:
    """Return the rank of `hypothesis`, which favours a large mesh over a small one that fits a region of it as well."""
    return hypothesis.logit + config.area_logit * math.log(len(hypothesis.visible_pixels) * hypothesis.stride**2 + 1)


def penalise_loose_fits(alternatives: Sequence[Hypothesis]) -> list[Hypothesis]:
    """Lower the logits of the `alternatives` of one part that fit good points less closely than the best of them.

    The score tolerates the depth errors of metal, and so overlooks the small details that settle a matt part's flip.
    """
    min_logit = max(alternative.logit for alternative in alternatives) - _MAX_RIVAL_LOGIT_DEFICIT
    best_fit = max(alternative.depth_fit for alternative in alternatives if alternative.logit >= min_logit)
    weight = np.interp(best_fit, _GOOD_DEPTH_FIT_RANGE, (0, _DEPTH_FIT_LOGIT))
    return [
        alternative._replace(logit=float(alternative.logit - weight * max(best_fit - alternative.depth_fit, 0)))
        for alternative in alternatives
    ]


def adjust_marginal_instances(instances: Sequence[Hypothesis]) -> list[Hypothesis]:
    """Shift the middling logits among the `instances` of one mesh, according to how high the best ones are.

    Several high logits show that the scan resolves this mesh well, so a correct pose would have scored higher. Several
    middling ones that rest on the image alone show that the mesh is present, and that the depth does not resolve it.
    """
    logits = np.array([instance.logit for instance in instances], float)
    best_indices = np.argsort(-logits)[:_REFERENCE_COUNT]
    best_logits = logits[best_indices]
    shift = 0.0
    if len(instances) > _REFERENCE_COUNT:
        shift -= np.interp(best_logits.mean(), _REFERENCE_LOGIT_RANGE, (0, 1))
    if len(instances) > _MIN_COPY_COUNT:
        presence = np.interp(best_logits[_MIN_COPY_COUNT - 1], _PRESENCE_LOGIT_RANGE, (0, 1))
        depth_fit = np.median([instances[index].depth_fit for index in best_indices[:_MIN_COPY_COUNT]])
        presence *= np.interp(depth_fit, _IMAGE_ONLY_DEPTH_FIT_RANGE, (1, 0))
        shift += presence * np.interp(best_logits[0], _WEAK_SUPPORT_LOGIT_RANGE, (_MAX_COPY_BONUS, 0))
    logits += shift * np.interp(logits, _MARGINAL_LOGIT_RANGE, (1, 0))
    return [instance._replace(logit=logit) for instance, logit in zip(instances, logits.tolist(), strict=True)]


class InstanceSelector:
    """Selects among hypotheses of `templates` in an image of `shape`. Successive calls share their collision tests."""

    def __init__(self, templates: Sequence[Template], shape: tuple[int, ...], config: SearchConfig) -> None:
        self._templates = templates
        self._shape = shape
        self._config = config
        areas = np.array([template.area for template in templates])
        self._size_logits = (_MESH_SIZE_LOGIT * np.log(areas / areas.min())).tolist()
        self._penetrations: dict[tuple[tuple[int, bytes], ...], float] = {}
        """By the mesh indices and poses of two hypotheses."""

    def select_instances(self, candidates: Iterable[Hypothesis]) -> list[Hypothesis]:
        """Select `candidates` greedily so that they barely overlap or intersect, and sort them by decreasing score."""
        config, max_ratio = self._config, self._config.max_competing_area_ratio
        # For each pixel, the area of the smallest selected mesh that is visible there.
        occupant_areas = np.full(self._shape, np.inf, np.float32)
        selected: list[Hypothesis] = []
        plausible = (candidate for candidate in candidates if candidate.score > config.min_score)
        for candidate in sorted(plausible, key=self._rank_candidate, reverse=True):
            area = self._templates[candidate.mesh_index].area
            areas = occupant_areas.ravel()[candidate.visible_pixels]
            taken_count = np.count_nonzero((areas < area * max_ratio) & (areas > area / max_ratio))
            if taken_count > config.max_overlap_fraction * len(areas):
                continue
            if self.measure_max_penetration(candidate, selected) < config.max_penetration_fraction:
                selected.append(candidate)
                pixels = expand_pixels(candidate, self._shape)
                occupant_areas[pixels] = np.minimum(occupant_areas[pixels], area)
        return sorted(selected, key=lambda hypothesis: -hypothesis.logit)

    def select_seeds(self, candidates: Sequence[Hypothesis]) -> list[Hypothesis]:
        """Return each mesh's best hypothesis at each location, unless another mesh scores far higher there."""
        config = self._config.alternative
        seeds = [
            seed
            for index in range(len(self._templates))
            for seed in self.select_instances(candidate for candidate in candidates if candidate.mesh_index == index)
            if seed.score > config.min_score
        ]
        best_logits = np.zeros(self._shape, np.float32)
        for seed in sorted(seeds, key=lambda seed: seed.logit):
            best_logits[expand_pixels(seed, self._shape)] = seed.logit
        return [
            seed
            for seed in seeds
            if seed.logit + config.max_logit_deficit > np.median(best_logits.ravel()[seed.visible_pixels])
        ]

    def measure_max_penetration(self, hypothesis: Hypothesis, others: Sequence[Hypothesis]) -> float:
        """Return the largest `measure_penetration` of `hypothesis` with any of `others`, or 0 if there is none."""
        mesh, *other_meshes = ((self._templates[item.mesh_index], item.pose) for item in (hypothesis, *others))
        penetrations = [0.0]
        for index in select_nearby_meshes(mesh, other_meshes):
            key = tuple((item.mesh_index, item.pose.tobytes()) for item in (hypothesis, others[index]))
            if key not in self._penetrations:
                self._penetrations[key] = measure_penetration(mesh, other_meshes[index])
            penetrations.append(self._penetrations[key])
        return max(penetrations)

    def _rank_candidate(self, candidate: Hypothesis) -> tuple[bool, float]:
        # Small meshes can tile a large part with high scores, so a large mesh that fits closely goes first.
        closeness = min(max((candidate.depth_fit - _CLOSE_DEPTH_FIT) / _CLOSE_DEPTH_FIT_RAMP, 0), 1)
        priority = compute_priority(candidate, self._config) + closeness * self._size_logits[candidate.mesh_index]
        return candidate.score > self._config.plausible_score, priority
