"""Group items into scenes, the unit of every split into training and validation data."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scanmend.app.core.point_cloud import PointCloud
from scanmend.app.core.view_planning import render_thumbnail_scan
from scanmend.app.io.items import Item
from scanmend.app.io.sidecars import list_directory, list_sequence_directories
from scanmend.app.project.near_duplicates import compute_thumbnail, find_near_duplicates
from scanmend.app.project.project import Project
from scanmend.app.utils.parallel import parallel_map_strict, try_read
from scanmend.app.utils.progress import ProgressCallback, ignore_progress

_MAX_FIXED_CAMERA_TRANSLATION = 0.005
"""In metres."""
_MAX_FIXED_CAMERA_ROTATION = 0.01
"""In radians."""


@dataclass(frozen=True)
class SceneGroup:
    """Items that show one arrangement, or whose labels depend on each other."""

    indices: tuple[int, ...]
    """Indices into the argument of `group_scenes`."""
    rank: float
    """A pseudo-random number in [0, 1) that does not depend on file names or on other scenes."""


@dataclass(frozen=True, eq=False)
class _ItemFeatures:
    content_hash: str
    directory_key: str
    """The name of the item's directory when the item was first labelled."""
    photo_hashes: tuple[str, ...] = ()
    pose: np.ndarray | None = None
    shape: tuple[int, int] | None = None
    thumbnail: np.ndarray | None = None


def group_scenes(
    members: Sequence[tuple[Project, Item]], progress_callback: ProgressCallback = ignore_progress
) -> list[SceneGroup]:
    """Partition `members` into scenes, in order of rank. Each scan is read once.

    The scans of a directory are one scene if it is a BOP scene, if their camera moves, or if labels were propagated
    in it. Near-duplicate scans and image sets that share a photo are one scene, in whichever directories they are.
    """
    features = list(
        progress_callback(parallel_map_strict(lambda member: _read_features(*member), members), len(members))
    )
    directories: dict[Path, list[int]] = defaultdict(list)
    for index, (_, item) in enumerate(members):
        if not item.is_image_set:
            directories[list_sequence_directories(item.path)[-1]].append(index)
    propagated_directories = _find_propagated_directories({project for project, _ in members})
    sequences = [
        indices
        for directory, indices in directories.items()
        if directory in propagated_directories or _is_sequence(directory, [features[index] for index in indices])
    ]
    sequence_indices = {index for indices in sequences for index in indices}

    def compute_rank(index: int) -> float:
        # A sequence gains views over time, so its rank comes from its directory and not from its content.
        key = features[index].directory_key if index in sequence_indices else features[index].content_hash
        return int(hashlib.sha256(os.fsencode(key)).hexdigest()[:8], 16) / 2**32

    # Ranking a scene by the minimum rank of its members would favour large scenes.
    scenes = [
        SceneGroup(indices, compute_rank(min(indices, key=lambda index: features[index].content_hash)))
        for indices in _merge_groups(len(members), [*sequences, *_find_duplicates(features)])
    ]
    return sorted(scenes, key=lambda scene: scene.rank)


def _read_features(project: Project, item: Item) -> _ItemFeatures:
    content = project.get_fingerprint(item)
    directory_key = project.get_item_key(item).rpartition("/")[0] or project.directory.name
    # An unreadable scan is reported by the workflow that uses it.
    scan = None if item.is_image_set else try_read(project.read, item)
    if scan is None:
        return _ItemFeatures(content.hash, directory_key, tuple(content.image_hashes.values()))
    shape = None if isinstance(scan, PointCloud) else scan.shape
    thumbnail = compute_thumbnail(render_thumbnail_scan(scan).depth)
    return _ItemFeatures(content.hash, directory_key, (), scan.pose, shape, thumbnail)


def _find_propagated_directories(projects: Iterable[Project]) -> set[Path]:
    """Return the directories in which any scan has propagated labels, corrected or not, of any status."""
    return {
        list_sequence_directories(item.path)[-1]
        for project in projects
        for item in project.list_labelled_candidates()
        for metadata in (try_read(project.read_stored_metadata, item) or {}).values()
        if metadata.is_propagated
    }


def _is_sequence(directory: Path, scans: Sequence[_ItemFeatures]) -> bool:
    """Return whether the `scans` of `directory` are views of one arrangement."""
    poses = [scan.pose for scan in scans if scan.pose is not None]
    return any(name.startswith("scene_camera") for name in list_directory(directory)) or (
        bool(poses) and _has_camera_motion(np.stack(poses))
    )


def _has_camera_motion(poses: np.ndarray) -> bool:
    """Return whether N x 4 x 4 camera-to-world `poses` differ by more than a fixed camera's calibrations do."""
    spread = np.ptp(poses, axis=0)
    return bool(
        spread[:3, 3].max() > _MAX_FIXED_CAMERA_TRANSLATION or spread[:3, :3].max() > _MAX_FIXED_CAMERA_ROTATION
    )


def _find_duplicates(features: Sequence[_ItemFeatures]) -> Iterator[Sequence[int]]:
    """Yield groups of indices of identical files, of image sets with a common photo, and of near-duplicate scans."""
    indices_by_hash: dict[str, list[int]] = defaultdict(list)
    thumbnails_by_shape: dict[tuple[int, int] | None, dict[int, np.ndarray]] = defaultdict(dict)
    # Sorted by content, so that the candidate search does not depend on file names.
    for index, item_features in sorted(enumerate(features), key=lambda pair: pair[1].content_hash):
        # The thumbnails of identical files differ if their depth units do.
        for digest in (item_features.content_hash, *item_features.photo_hashes):
            indices_by_hash[digest].append(index)
        if item_features.thumbnail is not None:
            thumbnails_by_shape[item_features.shape][index] = item_features.thumbnail
    yield from indices_by_hash.values()
    for thumbnails in thumbnails_by_shape.values():
        indices = list(thumbnails)
        for first, second in find_near_duplicates(list(thumbnails.values())):
            yield indices[first], indices[second]


def _merge_groups(count: int, groups: Sequence[Sequence[int]]) -> list[tuple[int, ...]]:
    """Return the connected components of `range(count)`, in which each of `groups` is connected."""
    components = {index: [index] for index in range(count)}
    for first, *others in groups:
        for other in others:
            if components[first] is not components[other]:
                smaller, larger = sorted((components[first], components[other]), key=len)
                larger += smaller
                components |= dict.fromkeys(smaller, larger)
    return [tuple(sorted(component)) for index, component in components.items() if component[0] == index]
