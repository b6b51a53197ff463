"""Propose coarse poses of one mesh, from point-pair votes and from the shapes of segmentation masks."""

from functools import partial
from typing import NamedTuple

import numpy as np

from scanmend.inference.geometry.kernels import compiled
from scanmend.inference.poses import pairs
from scanmend.inference.poses.chunks import map_chunks
from scanmend.inference.poses.coarse_score import compute_coarse_scores
from scanmend.inference.poses.config import ProposalConfig
from scanmend.inference.poses.icp import run_icp
from scanmend.inference.poses.neighbourhoods import index_neighbourhoods
from scanmend.inference.poses.scene import ObservedScene
from scanmend.inference.poses.template import Template, compute_principal_frame, downsample_points

_SPARSE_POINTS_PER_VISIBLE_POINT = 2.5
_MAX_PARTNERS = 200
_UNMASKED_RADIUS_RATIO = 0.55
"""Partner search radius of a reference point that ignores the masks, in mesh diameters."""
_RANKED_PER_PROPOSAL = 10
_MAX_LOG_AREA_ERROR = 2
_VOTE_ICP_POINTS = 60
_VOTE_ICP_ITERATIONS = 4
_VOTE_ICP_DISTANCE_FACTOR = 1.5


class _SceneSamples(NamedTuple):
    """N x 3 camera-frame points and normals at the spacing of a template's sparse points, with their N mask ids."""

    points: np.ndarray
    normals: np.ndarray
    segments: np.ndarray


def propose_poses(
    template: Template, scene: ObservedScene, effort: float, budget_fraction: float = 1, *, config: ProposalConfig
) -> np.ndarray:
    """Return P x 4 x 4 distinct mesh-to-camera poses, in order of decreasing coarse score.

    Only the points in `scene.usable` are used. `effort` scales the numbers of reference points and of poses,
    which are limited to `budget_fraction` of the budgets in `config`.
    """
    samples = _sample_scene(template, scene)
    if len(samples.points) < 3:
        return np.empty((0, 4, 4))
    masked_indices = np.flatnonzero(samples.segments > 0)
    instance_count = len(masked_indices) / (len(template.sparse_points) / _SPARSE_POINTS_PER_VISIBLE_POINT)
    reference_count = np.clip(config.references_per_instance * instance_count, *config.reference_count_range)
    reference_count = int(effort * min(reference_count, budget_fraction * config.reference_budget))
    # Points outside the masks vote too, in case the segmentation has missed a part.
    unmasked_indices = np.flatnonzero(samples.segments == 0)[
        : int(reference_count * config.unmasked_reference_fraction)
    ]
    references = np.concatenate([masked_indices[:reference_count], unmasked_indices])
    vote = partial(_propose_by_voting, template, samples, max(template.step, 2 * scene.noise))
    poses = np.concatenate(
        [
            *map_chunks(vote, references, min_chunk_size=250),
            _propose_by_mask_alignment(template, scene, reference_count, config),
        ]
    )
    scores = compute_coarse_scores(template, poses, scene)
    ranking = np.argsort(-scores)[: np.count_nonzero(scores > config.min_coarse_score)]
    max_count = np.clip(config.proposals_per_instance * instance_count, *config.proposal_count_range)
    max_count = int(effort * min(max_count, budget_fraction * config.proposal_budget))
    return poses[
        _select_distinct_poses(template, poses, ranking[: _RANKED_PER_PROPOSAL * max_count], max_count, config)
    ]


def _sample_scene(template: Template, scene: ObservedScene) -> _SceneSamples:
    """Downsample the usable points of `scene` to a spacing of `template.step`, in a seeded random order."""
    coarse_depths = scene.depth[::8, ::8][scene.usable[::8, ::8]]
    pixel_size = (np.median(coarse_depths) if len(coarse_depths) else 1) / scene.intrinsics[0]
    stride = max(int(template.step / pixel_size / 2), 1)
    rows, columns = (stride * indices for indices in np.nonzero(scene.usable[::stride, ::stride]))
    points = scene.unproject_pixels(rows, columns)
    normals = scene.normals[rows, columns].astype(float)
    rng = np.random.default_rng(0)
    selected = rng.permutation(downsample_points(points, normals, template.step)) if len(rows) else rows
    return _SceneSamples(points[selected], normals[selected], scene.segments[rows[selected], columns[selected]])


@compiled
def _propose_by_voting(
    template: Template, samples: _SceneSamples, max_distance: float, references: np.ndarray
) -> np.ndarray:
    """Return P x 4 x 4 poses voted for by the samples at the indices `references`, and refined to `max_distance`."""
    poses = np.empty((len(references) * pairs.PEAK_COUNT, 4, 4))
    partner_buffer = np.empty(_MAX_PARTNERS, np.int64)
    table = template.pair_starts, template.pair_points, template.pair_angles
    points, normals, segments = samples
    cell_indices, starts, nearby_indices = index_neighbourhoods(points, template.diameter)
    for index, reference in enumerate(references):
        # Every third reference point ignores its mask, in case the mask covers only a fragment of the part.
        use_mask = index % 3 > 0 and segments[reference] > 0
        search_radius = template.diameter * (1.0 if use_mask else _UNMASKED_RADIUS_RATIO)
        partner_count = 0
        cell = cell_indices[reference]
        for partner in nearby_indices[starts[cell] : starts[cell + 1]]:
            squared_distance = 0.0
            for axis in range(3):
                squared_distance += (points[partner, axis] - points[reference, axis]) ** 2
            if 0 < squared_distance < search_radius**2 and (segments[partner] == segments[reference] or not use_mask):
                partner_buffer[partner_count] = partner
                partner_count += 1
                if partner_count == _MAX_PARTNERS:
                    break
        partners = partner_buffer[:partner_count]
        voted_poses = pairs.vote_for_poses(
            points, normals, reference, partners, table, template.sparse_points, template.sparse_normals, template.step
        )
        icp_points, icp_normals = points[partners[:_VOTE_ICP_POINTS]], normals[partners[:_VOTE_ICP_POINTS]]
        for peak in range(pairs.PEAK_COUNT):
            poses[index * pairs.PEAK_COUNT + peak] = run_icp(
                template,
                voted_poses[peak],
                icp_points,
                icp_normals,
                initial_max_distance=_VOTE_ICP_DISTANCE_FACTOR * max_distance,
                final_max_distance=max_distance,
                iteration_count=_VOTE_ICP_ITERATIONS,
            )
    return poses


def _propose_by_mask_alignment(
    template: Template, scene: ObservedScene, max_count: int, config: ProposalConfig
) -> np.ndarray:
    """Return about `max_count` x 4 x 4 poses at most that align a view with a mask of similar extents.

    Point-pair features are ambiguous on flat and on thin parts, whereas the principal frame of a whole mask is not.
    """
    stride = max(int(np.sqrt(scene.segment_sizes[1:].sum() / config.mask_sample_count)), 1)
    is_masked = scene.usable & (scene.segments > 0)
    rows, columns = (stride * indices for indices in np.nonzero(is_masked[::stride, ::stride]))
    segment_ids = scene.segments[rows, columns]
    max_distance = max(template.step, 2 * scene.noise)
    poses: list[np.ndarray] = []
    point_counts = np.bincount(segment_ids, minlength=1)
    candidate_ids = np.flatnonzero(point_counts >= config.min_points_per_mask)
    pixel_area = (np.median(scene.depth[rows, columns]) * stride / scene.intrinsics[0]) ** 2 if len(rows) else 1
    area_errors = np.abs(np.log(point_counts[candidate_ids] * pixel_area / template.area))
    # The masks whose area is most like the mesh's are aligned first.
    for segment_id in candidate_ids[np.argsort(area_errors)[: np.count_nonzero(area_errors < _MAX_LOG_AREA_ERROR)]]:
        if len(poses) > max_count:
            break
        indices = np.flatnonzero(segment_ids == segment_id)
        indices = indices[:: len(indices) // config.target_points_per_mask | 1]
        points = scene.unproject_pixels(rows[indices], columns[indices])
        normals = scene.normals[rows[indices], columns[indices]].astype(float)
        centroid = points.mean(axis=0)
        frame_to_camera, spread = compute_principal_frame(points, centroid / np.linalg.norm(centroid))
        spread_ratios = (template.view_spreads + max_distance / 2) / (spread + max_distance / 2)
        spread_distances = np.linalg.norm(np.log(spread_ratios), axis=1)
        view_count = min(np.count_nonzero(spread_distances < config.max_log_spread_distance), config.max_views_per_mask)
        poses += [
            run_icp(
                template,
                frame_to_camera @ np.diag([sign, sign, 1, 1]) @ mesh_to_frame,
                points,
                normals,
                initial_max_distance=config.mask_icp_distance_factor * max_distance,
                final_max_distance=max_distance,
                iteration_count=config.mask_icp_iteration_count,
            )
            for mesh_to_frame in np.linalg.inv(template.view_frames[np.argsort(spread_distances)[:view_count]])
            for sign in (1, -1)  # a principal axis has no direction
        ]
    return np.reshape(poses, (-1, 4, 4))


def _select_distinct_poses(
    template: Template, poses: np.ndarray, ranking: np.ndarray, max_count: int, config: ProposalConfig
) -> list[int]:
    """Return up to `max_count` indices into `poses`, by non-maximum suppression in the order of `ranking`."""
    centres = poses[:, :3, :3] @ template.centre + poses[:, :3, 3]
    rotations = poses[:, :3, :3].reshape(-1, 9)
    min_duplicate_trace = 1 + 2 * np.cos(np.radians(config.duplicate_angle_degrees))
    neighbour_counts = np.zeros(len(poses), int)
    selected_indices: list[int] = []
    while len(ranking) and len(selected_indices) < max_count:
        selected_indices.append(best := int(ranking[0]))
        distances = np.linalg.norm(centres[ranking] - centres[best], axis=1) / np.sqrt(template.area)
        neighbour_counts[ranking] += distances < config.neighbourhood_radius
        traces = rotations[ranking] @ rotations[best]
        is_duplicate = (distances < config.duplicate_distance) & (traces > min_duplicate_trace)
        ranking = ranking[~is_duplicate & (neighbour_counts[ranking] < config.max_proposals_per_location)]
    return selected_indices
