"""Search a scene for every instance of some meshes: propose poses, refine and score them, then suppress overlaps."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import cache
from itertools import chain

import cv2
import numpy as np

from scanmend.inference.poses.appearance import penalise_lookalikes
from scanmend.inference.poses.collisions import (
    MAX_CONTACT_FRACTION,
    PosedMesh,
    separate_along_ray,
)
from scanmend.inference.poses.colours import align_colours
from scanmend.inference.poses.config import DEFAULT_CONFIG, SearchConfig
from scanmend.inference.poses.hypotheses import (
    FINE_ICP,
    generate_alternatives,
    generate_from_contours,
    generate_from_points,
)
from scanmend.inference.poses.icp import refine_against_points
from scanmend.inference.poses.materials import MaterialVerifiers
from scanmend.inference.poses.near_symmetries import find_flips
from scanmend.inference.poses.occupancy import Hypothesis, Occupancy, build_occupancy
from scanmend.inference.poses.reversals import settle_reversal
from scanmend.inference.poses.scene import ObservedScene
from scanmend.inference.poses.selection import (
    InstanceSelector,
    adjust_marginal_instances,
    penalise_loose_fits,
)
from scanmend.inference.poses.template import Template
from scanmend.inference.poses.verification import PoseVerifier

_MAX_RESCORED_COUNT = 120
_MIN_RESCORED_LOGIT = -4.5
_REGISTRATION_LOGIT = 0.3
_MIN_FLIP_SCORE = 0.15
_MIN_FLIP_DEPTH_FIT = 0.35
_MAX_REVERSAL_DEPTH_FIT = 0.7
_FLIP_FIT_LOGIT = 10
"""The flips of an instance are ranked by their logit plus this multiple of their `depth_fit`."""


def find_poses(
    templates: Sequence[Template], scene: ObservedScene, *, config: SearchConfig = DEFAULT_CONFIG
) -> list[Hypothesis]:
    """Return the non-overlapping instances of `templates` in `scene`, in order of decreasing score."""
    with ThreadPoolExecutor(os.cpu_count()) as executor:
        return PoseSearch(templates, PoseVerifier(scene), executor, config).find_instances()


class PoseSearch:
    """One search for `templates` in the scene of `verifier`. Each pass scores among the instances found so far."""

    def __init__(
        self, templates: Sequence[Template], verifier: PoseVerifier, executor: Executor, config: SearchConfig
    ) -> None:
        self._templates = templates
        self._verifier = verifier
        self._executor = executor
        self._config = config
        self._shape = verifier.scene.depth.shape
        self._selector = InstanceSelector(templates, self._shape, config)
        self._budget_fraction = 1 / np.clip(len(templates), 1, config.max_sharing_meshes)
        self._get_flips = cache(lambda mesh_index: find_flips(templates[mesh_index]))
        self._instances: list[Hypothesis] = []
        self._occupancies = [verifier.empty_occupancy] * len(templates)
        """For each mesh, the confident instances that it competes with."""
        self._materials = MaterialVerifiers(templates, verifier, config)

    def find_instances(self) -> list[Hypothesis]:
        """Run all passes, and return the instances in order of decreasing score."""
        scene, config = self._verifier.scene, self._config
        mesh_indices = range(len(self._templates))
        candidates = self._map_groups(lambda index: self._search_points(index, scene, 1), mesh_indices)
        self._update_instances(candidates)
        # The contours, and then the points again, are searched only where no confident instance is.
        candidates += self._run_contour_passes()
        if any(occupancy.ids.any() for occupancy in self._occupancies):
            late_candidates = self._map_groups(self._search_remaining_points, mesh_indices)
        else:
            # The segmentation may have split a part, so all points vote again as one segment.
            unsegmented = scene._replace(
                segments=scene.usable.astype(scene.segments.dtype), segment_sizes=np.ones(2, np.int64)
            )
            late_candidates = self._map_groups(
                lambda index: self._search_points(index, unsegmented, config.unsegmented_pass_effort), mesh_indices
            )
        # A part under or between others has little contour of its own, and scores well only once those are known.
        late_candidates += self._rescore_unexplained(candidates)
        self._accept_candidates(late_candidates)
        finished = self._map_groups(self._finish_instance, self._instances)
        selected = self._selector.select_instances(finished)
        by_mesh = ([instance for instance in selected if instance.mesh_index == index] for index in mesh_indices)
        return self._separate_instances(
            chain.from_iterable(adjust_marginal_instances(penalise_lookalikes(group, scene.image)) for group in by_mesh)
        )

    def _run_contour_passes(self) -> list[Hypothesis]:
        """Match the contours of any material, and then of those learned from the instances. Return all matches."""
        matches = self._map_groups(
            lambda index: self._search_contours(index, self._verifier, 1), range(len(self._templates))
        )
        self._update_instances(matches)
        self._materials.learn_materials(self._instances)
        if verifiers := self._materials.by_mesh_index:
            adapted, self._instances = self._map_groups(self._adapt_instance, self._instances), []
            self._update_instances(adapted)
        effort = self._config.material_pass_effort
        material_matches = self._map_groups(
            lambda index: self._search_contours(index, verifiers[index], effort), verifiers
        )
        # The first matches of a mesh with a material have scores that are not comparable with its later ones.
        comparable = [match for match in matches if match.mesh_index not in verifiers]
        self._accept_candidates([*self._instances, *comparable, *material_matches])
        return matches + material_matches

    def _map_groups[Item](
        self, function: Callable[[Item], list[Hypothesis]], items: Iterable[Item]
    ) -> list[Hypothesis]:
        return list(chain.from_iterable(self._executor.map(function, items)))

    def _update_instances(self, candidates: Iterable[Hypothesis]) -> None:
        """Select the instances from the current ones and `candidates`, and rebuild the occupancies."""
        templates, config = self._templates, self._config
        self._instances = self._selector.select_instances([*self._instances, *candidates])
        confident = [instance for instance in self._instances if instance.score > config.confident_score]
        max_log_ratio = np.log(config.max_competing_area_ratio)
        by_competitors: dict[tuple[int, ...], Occupancy] = {}
        for mesh_index, template in enumerate(templates):
            competitors = tuple(
                index
                for index, instance in enumerate(confident)
                if np.log(templates[instance.mesh_index].area / template.area) < max_log_ratio
            )
            if competitors not in by_competitors:
                by_competitors[competitors] = build_occupancy(self._shape, [confident[index] for index in competitors])
            self._occupancies[mesh_index] = by_competitors[competitors]

    def _accept_candidates(self, candidates: list[Hypothesis]) -> None:
        """Update the instances with `candidates`, and with the alternatives of the best ones."""
        self._update_instances(candidates)
        seeds = self._selector.select_seeds(candidates)
        improved = self._map_groups(self._search_alternatives, seeds)
        # Scores from before the update knew fewer neighbours, so they are not comparable with those of `improved`.
        seed_ids = {id(seed) for seed in seeds}
        self._instances = [instance for instance in self._instances if id(instance) not in seed_ids]
        self._update_instances(improved)

    def _rescore_unexplained(self, candidates: list[Hypothesis]) -> list[Hypothesis]:
        """Score the best `candidates` that are mostly outside the confident instances again, among those."""
        unexplained = [
            candidate
            for candidate in candidates
            if candidate.logit > _MIN_RESCORED_LOGIT and not self._get_occupancy(candidate).ignored_id
        ]
        groups = defaultdict(list)
        for candidate in sorted(unexplained, key=lambda candidate: -candidate.logit)[:_MAX_RESCORED_COUNT]:
            groups[candidate.mesh_index, self._materials.select_verifier(candidate)].append(candidate)
        return self._map_groups(
            lambda group: self._score_variants(group[0], [item.pose for item in group]), groups.values()
        )

    def _get_occupancy(self, hypothesis: Hypothesis) -> Occupancy:
        return self._occupancies[hypothesis.mesh_index].ignore_rival(hypothesis, self._config.max_overlap_fraction)

    def _compute_free_mask(self, mesh_index: int) -> np.ndarray:
        is_occupied = (self._occupancies[mesh_index].ids > 0).view(np.uint8)
        return cv2.dilate(is_occupied, np.ones((3, 3), np.uint8)) == 0

    def _search_points(self, mesh_index: int, scene: ObservedScene, effort: float) -> list[Hypothesis]:
        template = self._templates[mesh_index]
        poses = generate_from_points(template, scene, effort, self._budget_fraction, config=self._config.proposal)
        return self._verifier.score_poses(mesh_index, template, poses, self._occupancies[mesh_index])

    def _search_remaining_points(self, mesh_index: int) -> list[Hypothesis]:
        scene = self._verifier.scene
        remaining = scene._replace(usable=scene.usable & self._compute_free_mask(mesh_index))
        return self._search_points(mesh_index, remaining, self._config.second_pass_effort)

    def _search_contours(self, mesh_index: int, verifier: PoseVerifier, effort: float) -> list[Hypothesis]:
        template, occupancy = self._templates[mesh_index], self._occupancies[mesh_index]
        region = verifier.scene.searchable & self._compute_free_mask(mesh_index)
        poses = generate_from_contours(
            template, verifier, region, occupancy, effort * self._budget_fraction, config=self._config.contour
        )
        return verifier.score_poses(mesh_index, template, poses, occupancy)

    def _adapt_instance(self, instance: Hypothesis) -> list[Hypothesis]:
        """Score `instance` by the shading of its material, as it is and aligned with that shading."""
        verifier, template = self._materials.select_verifier(instance), self._templates[instance.mesh_index]
        if not verifier.reflectance:
            return [instance]
        return self._score_variants(instance, [instance.pose, *verifier.align_shading(template, instance.pose[None])])

    def _score_variants(self, hypothesis: Hypothesis, poses: Iterable[np.ndarray]) -> list[Hypothesis]:
        """Score 4 x 4 `poses` that would each replace `hypothesis`."""
        mesh_index = hypothesis.mesh_index
        return self._materials.select_verifier(hypothesis).score_poses(
            mesh_index, self._templates[mesh_index], poses, self._get_occupancy(hypothesis)
        )

    def _search_alternatives(self, seed: Hypothesis) -> list[Hypothesis]:
        if seed.logit > self._config.alternative.max_shaded_logit and self._materials.select_verifier(seed).reflectance:
            return [seed]
        template, occupancy = self._templates[seed.mesh_index], self._get_occupancy(seed)
        poses = generate_alternatives(
            template, self._materials.select_verifier(seed), seed.pose, occupancy, config=self._config.alternative
        )
        return penalise_loose_fits(self._score_variants(seed, [seed.pose, *poses]))

    def _finish_instance(self, instance: Hypothesis) -> list[Hypothesis]:
        """Settle the flips by the points and then by the colours, and score the result among all its neighbours."""
        template, scene = self._templates[instance.mesh_index], self._verifier.scene
        poses = np.array([align_colours(template, scene, self._select_flip(instance))] * 2)
        refine_against_points(template, scene, poses[1:], *FINE_ICP)
        current, registered = self._score_variants(instance, poses)
        # The score is insensitive to small errors, and where the points are good they are the more accurate.
        return [registered if registered.logit > current.logit - _REGISTRATION_LOGIT else current]

    def _select_flip(self, instance: Hypothesis) -> np.ndarray:
        """Return the 4 x 4 pose of `instance`, or the nearly symmetric one that fits its points best."""
        template = self._templates[instance.mesh_index]
        if instance.score < _MIN_FLIP_SCORE:
            return instance.pose
        has_points = instance.score > self._config.plausible_score and instance.depth_fit > _MIN_FLIP_DEPTH_FIT
        if not has_points or len(poses := instance.pose @ self._get_flips(instance.mesh_index)) == 1:
            if instance.depth_fit > _MAX_REVERSAL_DEPTH_FIT:
                return instance.pose
            return settle_reversal(
                template, self._materials.select_verifier(instance), instance, self._get_occupancy(instance)
            )
        refine_against_points(template, self._verifier.scene, poses[1:], *FINE_ICP)
        flips = self._score_variants(instance, poses)
        return max(flips, key=lambda flip: flip.logit + _FLIP_FIT_LOGIT * flip.depth_fit).pose

    def _separate_instances(self, instances: Iterable[Hypothesis]) -> list[Hypothesis]:
        """Move each of `instances` out of the higher-scoring ones, where the scan allows it, and sort them by score."""
        separated: list[Hypothesis] = []
        neighbours: list[PosedMesh] = []
        for instance in sorted(instances, key=lambda instance: -instance.logit):
            template, best = self._templates[instance.mesh_index], instance
            penetration = self._selector.measure_max_penetration(instance, separated)
            if penetration > MAX_CONTACT_FRACTION:
                poses = separate_along_ray((template, instance.pose), neighbours)
                options = self._score_variants(instance, poses)
                # The scan may instead say that the neighbour is the one in error.
                penalised = instance._replace(logit=instance.logit - self._config.penetration_logit * penetration)
                best = max([penalised, *options], key=lambda option: option.logit)
            separated.append(best)
            neighbours.append((template, best.pose))
        return sorted(separated, key=lambda instance: -instance.logit)
