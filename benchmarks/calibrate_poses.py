"""Train the networks of the pose score on simulated scenes: `calibrate_poses MESHES CACHE`.

MESHES contains the extracted `parts` and `shapes` archives. Scenes and searches are stored in the directory CACHE, so
that a run resumes; delete its `round-*` directories after a change to the search. The weights are written to
resources/pose-score.npz.

The first round searches with noisy true scores, and each later one with the networks so far, which collects the
hypotheses that they get wrong. Only those rounds train the final weights.
"""

import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from scanmend.app.tasks.poses.mesh_library import load_shape_template
from scanmend.app.tasks.poses.observation import observe_segmented_scan
from scanmend.benchmarks.scene_cache import load_or_compute, load_scene
from scanmend.benchmarks.score_training import SceneSamples, train_networks
from scanmend.benchmarks.shiny_scenes import ShinyScene, select_meshes
from scanmend.benchmarks.tables import print_header, print_row
from scanmend.inference.poses.collisions import compute_surface_offsets
from scanmend.inference.poses.config import AlternativeConfig, ContourConfig, ProposalConfig, SearchConfig
from scanmend.inference.poses.contour_refinement import refine_against_contours
from scanmend.inference.poses.finder import PoseSearch
from scanmend.inference.poses.hypotheses import FINE_CONTOUR_SEARCH, FINE_ICP
from scanmend.inference.poses.icp import refine_against_points
from scanmend.inference.poses.occupancy import build_occupancy
from scanmend.inference.poses.scene import ObservedScene, compute_image_edges
from scanmend.inference.poses.score_network import WEIGHTS_FILE, ScoreNetworks
from scanmend.inference.poses.template import Template, scale_template
from scanmend.inference.poses.transforms import make_rotation_about, transform_points
from scanmend.inference.poses.verification import PoseVerifier

MESH_COUNT = 80
ROUNDS = (range(200, 240), range(80), range(80, 240))
"""The seeds of each round. No round is searched with networks that were trained on its scenes."""
_ROUND_MEMBER_COUNT = 2
_FINAL_MEMBER_COUNT = 10
_REPORTED_THRESHOLDS = (0.25, 0.35, 0.5, 0.65)
_ERROR_RANGE = (0.022, 0.055)
"""The target falls from 1 to 0 over this range of surface distances, in diameters."""
_MIN_DIAMETER_PIXELS = 70
"""The errors of a smaller part are measured against this many pixel footprints."""
_RAY_ERROR_WEIGHT = 0.25
"""Errors along the viewing ray count less, since they cannot be observed without depth."""
_LABEL_POINT_COUNT = 150
_WORST_POINT_COUNT = 6
_MIN_MATCH_TARGET = 0.25
_MIN_VISIBLE_FRACTION = 0.7
_MIN_PERTURBED_FRACTION = 0.5
_MAX_PERTURBED_COUNT = 8
_SCALE_DEVIATION = 0.015
"""Real parts differ from their CAD meshes, so the searched mesh is scaled at random."""
_FAILED_SEGMENTATION_PROBABILITY = 0.3
"""The part model is better on simulated scans than on real ones, so its masks are merged or dropped at random."""
_MISREGISTRATION_PROBABILITY = 0.5
_DECOY_PROBABILITY = 0.6
_SHRUNK_SCALE_RANGE = (0.6, 0.85)
_DECOY_SCALES = (0.5, 0.65, 0.8, 0.9, 1.15)
_SEARCH_CONFIG = SearchConfig(
    proposal=ProposalConfig(reference_budget=160, proposal_budget=30, max_views_per_mask=2),
    contour=ContourConfig(position_budget=3e7, match_budget=220, flipped_budget=24, proposal_budget=50),
    alternative=AlternativeConfig(refined_count=2),
)
"""Many briefly searched scenes teach more than a few thoroughly searched ones."""
_DECOY_CONFIG = SearchConfig(
    proposal=ProposalConfig(reference_budget=60, proposal_budget=10, max_views_per_mask=2),
    contour=ContourConfig(position_budget=1.5e7, match_budget=120, flipped_budget=12, proposal_budget=20),
    alternative=AlternativeConfig(min_score=0.3, refined_count=1),
)


def compute_targets(template: Template, poses: np.ndarray, true_poses: np.ndarray, focal_length: float) -> np.ndarray:
    """Return P x T values from 0 to 1: how well each of P x 4 x 4 `poses` coincides with each of `true_poses`.

    Distances are between surfaces, so symmetries need no special treatment.
    """
    centres, true_centres = (
        transform_points(matrices, template.centre[None])[:, 0] for matrices in (poses, true_poses)
    )
    targets = np.zeros((len(poses), len(true_poses)))
    for index, (true_pose, true_centre) in enumerate(zip(true_poses, true_centres, strict=True)):
        ray = true_centre / np.linalg.norm(true_centre)
        shifts = np.outer((centres - true_centre) @ ray, ray) * (1 - _RAY_ERROR_WEIGHT)
        is_near = np.linalg.norm(centres - shifts - true_centre, axis=1) < 0.3 * template.diameter
        points = transform_points(poses[is_near], template.sparse_points[:_LABEL_POINT_COUNT]) - shifts[is_near, None]
        offsets = compute_surface_offsets(template, (points - true_pose[:3, 3]) @ true_pose[:3, :3])[0]
        along_ray = offsets @ (ray @ true_pose[:3, :3])
        distances = np.sqrt(np.square(offsets).sum(axis=2) - (1 - _RAY_ERROR_WEIGHT**2) * along_ray**2)
        scale = max(template.diameter, _MIN_DIAMETER_PIXELS * true_centre[2] / focal_length)
        errors = np.sort(distances, axis=1)[:, -_WORST_POINT_COUNT:].mean(axis=1) / scale
        targets[is_near, index] = np.interp(errors, _ERROR_RANGE, (1, 0))
    return targets


class RecordingVerifier(PoseVerifier):
    """Records the features and target of each scored pose. Without `networks`, it scores by the noisy target."""

    def __init__(
        self, scene: ObservedScene, true_poses: Mapping[int, np.ndarray], networks: ScoreNetworks | None
    ) -> None:
        super().__init__(scene)
        self.samples: list[tuple[np.ndarray, np.ndarray]] = []
        self._true_poses = true_poses
        """By the `id` of each template."""
        self._networks = networks
        self._rng = np.random.default_rng(0)

    def compute_logits(self, template: Template, poses: np.ndarray, features: np.ndarray) -> np.ndarray:
        targets = compute_targets(
            template, poses, self._true_poses.get(id(template), np.empty((0, 4, 4))), self.scene.intrinsics[0]
        )
        self.samples.append((features.astype(np.float32), best_targets := targets.max(axis=1, initial=0)))
        if self._networks is None:
            return 8 * best_targets - 5 + self._rng.normal(0, 0.9, len(poses))
        return self._networks.compute_logits(features)


def search_scene(
    scene: ShinyScene, segments: np.ndarray, templates: Mapping[str, Template], networks: ScoreNetworks | None
) -> dict[str, np.ndarray]:
    """Search `scene`, which has the H x W `segments`, with `networks`.

    Returns the fields of `SceneSamples`, the `correct_scores` and `false_scores` of the estimates, and the
    `instance_scores`: for each mostly visible instance, the score of its estimate, or 0.
    """
    rng = np.random.default_rng(int(scene.instance_ids.sum()))
    observation = _degrade_observation(observe_segmented_scan(scene.scan, segments), rng)
    factors = rng.normal(1, _SCALE_DEVIATION, len(scene.searched_names))
    searched = [
        scale_template(templates[name], factor) for name, factor in zip(scene.searched_names, factors, strict=True)
    ]
    indices = [
        [index for index, (other, _) in enumerate(scene.instances) if other == name] for name in scene.searched_names
    ]
    true_poses = [np.reshape([scene.instances[index][1] for index in group], (-1, 4, 4)) for group in indices]
    decoy = _select_decoy(templates, scene.searched_names, rng)
    poses_by_template = dict(zip(map(id, searched), true_poses, strict=True))
    verifier = RecordingVerifier(observation, poses_by_template, networks)
    visible_areas = np.bincount(scene.instance_ids.ravel(), minlength=len(scene.instances) + 1)[1:]
    focal_length, scores_by_mesh = observation.intrinsics[0], []
    with ThreadPoolExecutor(1) as executor:
        estimates = PoseSearch(searched, verifier, executor, _SEARCH_CONFIG).find_instances()
        if rng.random() < _DECOY_PROBABILITY:
            PoseSearch([decoy], verifier, executor, _DECOY_CONFIG).find_instances()
    for mesh_index, (template, poses) in enumerate(zip(searched, true_poses, strict=True)):
        visible_fractions = visible_areas[indices[mesh_index]] / _compute_silhouette_areas(
            template, poses, focal_length
        )
        _score_near_truth(verifier, template, poses[visible_fractions > _MIN_PERTURBED_FRACTION], rng)
        mesh_estimates = [estimate for estimate in estimates if estimate.mesh_index == mesh_index]
        scores = np.array([estimate.score for estimate in mesh_estimates])
        estimated_poses = np.reshape([estimate.pose for estimate in mesh_estimates], (-1, 4, 4))
        is_match = compute_targets(template, estimated_poses, poses, focal_length) > _MIN_MATCH_TARGET
        instance_scores = (is_match * scores[:, None]).max(axis=0, initial=0)[visible_fractions > _MIN_VISIBLE_FRACTION]
        scores_by_mesh.append((scores[is_match.any(axis=1)], scores[~is_match.any(axis=1)], instance_scores))
    names = (*SceneSamples._fields, "correct_scores", "false_scores", "instance_scores")
    columns = (*zip(*verifier.samples, strict=True), *zip(*scores_by_mesh, strict=True))
    return dict(zip(names, map(np.concatenate, columns), strict=True))


def _degrade_observation(observation: ObservedScene, rng: np.random.Generator) -> ObservedScene:
    """Return `observation` with, at random, a failed segmentation and an image that is misregistered."""
    if rng.random() < _FAILED_SEGMENTATION_PROBABILITY:
        segments = np.minimum(observation.segments, int(rng.integers(2)))
        observation = observation._replace(
            segments=segments, segment_sizes=np.bincount(segments[observation.depth > 0])
        )
    if not observation.image.size or rng.random() > _MISREGISTRATION_PROBABILITY:
        return observation
    # Only a consumer camera, whose noise spans several pixel footprints, takes its image through another lens.
    footprint = np.median(observation.depth[observation.depth > 0]) / observation.intrinsics[0]
    shift = rng.normal(0, min(0.5 * (observation.noise / footprint) ** 2, 2.5), 2)
    transform = np.column_stack([np.eye(2), shift])
    image = cv2.warpAffine(observation.image, transform, observation.depth.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
    return observation._replace(image=image, edges=compute_image_edges(image, observation.depth.shape))


def _select_decoy(templates: Mapping[str, Template], names: Sequence[str], rng: np.random.Generator) -> Template:
    """Return a mesh that is not in the scene, but has the size, and often the proportions, of the first of `names`."""

    def compute_extents(template: Template) -> np.ndarray:
        return np.log(np.ptp(template.sparse_points @ template.axes, axis=0) / template.diameter)

    present = templates[names[0]]
    others = [template for name, template in templates.items() if name not in names]
    distances = [np.linalg.norm(compute_extents(other) - compute_extents(present)) for other in others]
    decoy = others[np.argsort(distances)[rng.integers(1, rng.choice([7, len(others)]))]]
    return scale_template(decoy, present.diameter / decoy.diameter * rng.choice(_DECOY_SCALES))


def _compute_silhouette_areas(template: Template, poses: np.ndarray, focal_length: float) -> np.ndarray:
    """Return the unoccluded area of the mesh at each of P x 4 x 4 `poses`, in pixels."""
    centres = transform_points(poses, template.centre[None])[:, 0]
    views = np.abs(np.einsum("tij,ti->tj", poses[:, :3, :3], centres) @ template.view_directions.T).argmax(axis=1)
    return template.silhouette_areas[views] * (focal_length * template.diameter / centres[:, 2]) ** 2


def _score_near_truth(
    verifier: PoseVerifier, template: Template, true_poses: np.ndarray, rng: np.random.Generator
) -> None:
    """Score poses near `true_poses`: those that the brief search misses, and the near misses of manual editing."""
    scene = verifier.scene
    occupancy = build_occupancy(scene.depth.shape, verifier.score_poses(0, template, true_poses))
    for index in rng.permutation(len(true_poses))[:_MAX_PERTURBED_COUNT]:
        neighbours = occupancy._replace(ignored_id=int(index) + 1) if rng.random() < 0.5 else verifier.empty_occupancy
        rotations = Rotation.from_rotvec(rng.normal(0, 0.05, (6, 3)))
        poses = np.array(
            [true_poses[index] @ make_rotation_about(template.centre, rotation) for rotation in rotations.as_matrix()]
        )
        poses[:, :3, 3] += rng.normal(0, 0.03 * template.diameter, (6, 3))
        refine_against_contours(
            template, scene, verifier.get_maps(template), neighbours, poses[:3], *FINE_CONTOUR_SEARCH
        )
        refine_against_points(template, scene, poses[3:4], *FINE_ICP)
        verifier.score_poses(0, template, poses, neighbours)
        # A smaller mesh that fits one end of a part is not that part.
        shrunk = scale_template(template, factor := rng.uniform(*_SHRUNK_SCALE_RANGE))
        poses = np.array([true_poses[index]] * 2)
        shift = template.centre + rng.choice([-0.45, 0.45]) * template.diameter * template.axes[:, 0]
        poses[:, :3, 3] += (1 - factor) * poses[:, :3, :3] @ shift
        refine_against_contours(shrunk, scene, verifier.get_maps(shrunk), neighbours, poses, *FINE_CONTOUR_SEARCH)
        refine_against_points(shrunk, scene, poses[1:], *FINE_ICP)
        verifier.score_poses(0, shrunk, poses, neighbours)


def calibrate_score(mesh_directory: Path, cache_directory: Path) -> None:
    """Run all rounds, print the recall and precision of each, and write the weights."""
    meshes = select_meshes(mesh_directory, "train", MESH_COUNT)
    templates = {mesh.name: load_shape_template(mesh.vertices, mesh.faces) for mesh in meshes}

    def search_seed(seed: int, networks: ScoreNetworks | None) -> dict[str, np.ndarray]:
        return search_scene(*load_scene(cache_directory / "scenes", meshes, seed), templates, networks)

    samples: list[SceneSamples] = []
    print_header("Round", "Threshold", "Recall", "Precision")
    for round_index, seeds in enumerate(ROUNDS):
        networks = train_networks(samples, _ROUND_MEMBER_COUNT) if samples else None
        results = [
            load_or_compute(cache_directory / f"round-{round_index}/{seed}.npz", partial(search_seed, seed, networks))
            for seed in seeds
        ]
        if round_index == 1:
            samples.clear()
        samples += [SceneSamples(result["features"], result["targets"]) for result in results]
        for threshold in _REPORTED_THRESHOLDS:
            is_found, is_correct, is_false = (
                np.concatenate([result[name] for result in results]) > threshold
                for name in ("instance_scores", "correct_scores", "false_scores")
            )
            print_row(round_index, threshold, is_found.mean(), is_correct.sum() / (is_correct.sum() + is_false.sum()))
    np.savez(str(WEIGHTS_FILE), **train_networks(samples, _FINAL_MEMBER_COUNT)._asdict())


if __name__ == "__main__":
    calibrate_score(*map(Path, sys.argv[1:]))
