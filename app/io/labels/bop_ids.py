"""BOP's scene, image and object ids, and the file that maps them to the names of scans and meshes."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Self

from scanmend.app.core.errors import wrap_read_errors
from scanmend.app.io.items import Item
from scanmend.app.io.labels.sources import LabelSource
from scanmend.app.io.path_matching import Reference
from scanmend.app.io.text import read_text
from scanmend.app.utils.atomic_write import encode_json

NAME_MAP_FILE = "scanmend_names.json"
NAME_MAP_SUFFIX = ".names.json"
"""The name map of a results file replaces its `.csv` with this."""
_NAME_MAP_VERSION = 1
_SPLIT_DIRECTORY = re.compile(r"(train|val|test)(_.+)?")


@dataclass(frozen=True)
class FrameId:
    """The position of a scan in a BOP dataset."""

    split: str
    """The split's directory name, or empty if it is unknown."""
    scene_id: int
    image_id: int

    @property
    def scene_directory(self) -> str:
        """The scene's directory, relative to the dataset's root."""
        return f"{self.split}/{self.scene_id:06d}"


def parse_frame_id(path: Path | PurePosixPath) -> FrameId | None:
    """Return the ids in a path of the form `[SPLIT/]SCENE/depth*/IMAGE.*`, or None for any other path."""
    scene_directory = path.parent.parent
    if not (path.stem.isdecimal() and path.parent.name.startswith("depth") and scene_directory.name.isdecimal()):
        return None
    return FrameId(_get_split(scene_directory), int(scene_directory.name), int(path.stem))


def _get_split(scene_directory: Path | PurePosixPath) -> str:
    return scene_directory.parent.name if _SPLIT_DIRECTORY.fullmatch(scene_directory.parent.name) else ""


def assign_ids[Key](preferred_ids: Mapping[Key, int | None], first_id: int) -> dict[Key, int]:
    """Give each key its preferred id if no earlier key has it, and otherwise the next unused id from `first_id`."""
    owners = {preferred: key for key, preferred in reversed([*preferred_ids.items()]) if preferred is not None}
    unused_ids = (candidate for candidate in count(first_id) if candidate not in owners)
    kept_ids = {key: preferred for preferred, key in owners.items()}
    return {key: kept_ids[key] if key in kept_ids else next(unused_ids) for key in preferred_ids}


class FrameNumbering:
    """The ids of all of a project's `items`, labelled or not, so that every BOP export of it agrees.

    Scans in BOP's layout keep their ids. Any other directory becomes a scene, in which a numeric stem is the image id.
    """

    def __init__(self, items: Sequence[Item]) -> None:
        items_by_directory = defaultdict(list)
        for item in items:
            items_by_directory[item.path.parent].append(item)
        source_ids = {directory: parse_frame_id(directory / "0") for directory in items_by_directory}
        reserved_ids = Counter(frame.scene_id for frame in source_ids.values() if frame)
        unused_ids = (candidate for candidate in count() if candidate not in reserved_ids)
        self._shared_scene_ids = {scene_id for scene_id, use_count in reserved_ids.items() if use_count > 1}
        self._frames: dict[Item, FrameId] = {}
        assigned_scenes = set[FrameId]()
        for directory, scans in items_by_directory.items():
            scene = source_ids[directory]
            if scene is None or scene in assigned_scenes:
                scene = FrameId("", next(unused_ids), 0)
            assigned_scenes.add(scene)
            stems = {item: int(item.path.stem) if item.path.stem.isdecimal() else None for item in scans}
            for item, image_id in assign_ids(stems, first_id=0).items():
                self._frames[item] = FrameId(scene.split, scene.scene_id, image_id)

    def get_frame_id(self, item: Item, subset: str = "") -> FrameId:
        """Return the ids of `item`. A non-empty `subset` (train or val) replaces the source's split."""
        frame = self._frames[item]
        split = subset or frame.split or "train"
        if frame.scene_id in self._shared_scene_ids and split != frame.split:
            split = f"{split}_{frame.split or 'other'}"
        return FrameId(split, frame.scene_id, frame.image_id)

    def get_scan_names(self, frames: Mapping[Item, FrameId]) -> dict[FrameId, str]:
        """Return the scan name of each of `frames`, or nothing if the ids alone identify every scan."""
        if all(
            parse_frame_id(item.path) == frame
            and item.path.parent.name == "depth"
            and frame.scene_id not in self._shared_scene_ids
            for item, frame in frames.items()
        ):
            return {}
        return {frame: _get_scan_name(item) for item, frame in frames.items()}


def _get_scan_name(item: Item) -> str:
    """Return the item's stem, with its BOP split and scene even if those lie above the opened directory."""
    parts = item.stem.split("/")
    frame = parse_frame_id(item.path)
    depth = max(len(parts), (4 if frame.split else 3) if frame else 0)
    return "/".join([*item.path.parts[-depth:-1], parts[-1]])


@dataclass(frozen=True)
class NameMap:
    """The names that an export replaced with ids."""

    scans: Mapping[FrameId, str] = field(default_factory=dict)
    meshes: Mapping[int, str] = field(default_factory=dict)

    def to_json_bytes(self) -> bytes:
        """Return the content of the name map file."""
        scans = [
            {"split": frame.split, "scene_id": frame.scene_id, "im_id": frame.image_id, "scan": name}
            for frame, name in self.scans.items()
        ]
        return encode_json({"version": _NAME_MAP_VERSION, "scans": scans, "meshes": dict(self.meshes)})

    @classmethod
    def from_file(cls, *paths: Path) -> Self:
        """Read the first of `paths` that exists. With none, the map is empty."""
        if not (path := next(filter(Path.is_file, paths), None)):
            return cls()
        with wrap_read_errors(path):
            content = json.loads(read_text(path))
            if content["version"] != _NAME_MAP_VERSION:
                raise ValueError(
                    f"the name map version is {content['version']!r}, not {_NAME_MAP_VERSION}; update Scanmend"
                )
            scans = {
                FrameId(str(row["split"]), int(row["scene_id"]), int(row["im_id"])): str(row["scan"])
                for row in content["scans"]
            }
            return cls(scans, {int(object_id): str(name) for object_id, name in content["meshes"].items()})


class FrameResolver:
    """Converts BOP ids in `source` to references to its scans, through the name maps of both sides."""

    def __init__(self, source: LabelSource) -> None:
        self._source = source
        self.read_name_map = cache(NameMap.from_file)
        # If the project is itself an export, its scans have ids in place of the names in the source's map.
        self._exported_scans: dict[str, str] = {}
        for item in source.items:
            frame = parse_frame_id(item.path)
            if frame and frame.split and (name := self.read_table_map(item.path.parent).scans.get(frame)):
                self._exported_scans[name] = _get_scan_name(item)

    def read_table_map(self, path: Path) -> NameMap:
        """Return the name map of the dataset whose scene directory contains `path`."""
        return self.read_name_map(path.parent.parent.parent / NAME_MAP_FILE)

    def resolve_table[Value](self, table: Path, values: Mapping[int, Value]) -> Iterable[Reference[Value]]:
        """Yield a reference for each image id in `values`, which `table` (`scene_gt[_SENSOR].json`) describes."""
        scene_directory, names = table.parent, self.read_table_map(table).scans
        scene_id = int(scene_directory.name) if scene_directory.name.isdecimal() else None
        split = _get_split(scene_directory)
        directories = scene_directory.parts[len(self._source.directory.parts) :]
        if scene_id is not None:
            directories = max(directories, scene_directory.parts[-2 if split else -1 :], key=len)
        sensor = table.stem.removeprefix("scene_gt")
        for image_id, value in values.items():
            description = f"image {image_id} of {scene_directory.name}/{table.name}"
            if scene_id is not None and (name := names.get(FrameId(split, scene_id, image_id))):
                yield self._resolve_name(name, value, description)
            else:
                yield Reference("/".join([*directories, f"depth{sensor}/{image_id:06d}"]), value, description, scene_id)

    def read_results_map(self, path: Path) -> NameMap:
        """Return the name map that accompanies the results file at `path`."""
        return self.read_name_map(path.with_suffix(NAME_MAP_SUFFIX), path.with_name(NAME_MAP_FILE))

    def resolve_results[Value](self, path: Path, values: Mapping[tuple[int, int], Value]) -> Iterable[Reference[Value]]:
        """Yield a reference for each (scene id, image id) in `values`, which the results file at `path` describes."""
        names = defaultdict(list)
        for frame, name in self.read_results_map(path).scans.items():
            names[frame.scene_id, frame.image_id].append(name)
        for (scene_id, image_id), value in values.items():
            description = f"scene {scene_id}, image {image_id} of {path.name}"
            if len(mapped_names := names[scene_id, image_id]) == 1:
                yield self._resolve_name(mapped_names[0], value, description)
            else:
                yield Reference(f"{scene_id:06d}/{image_id:06d}", value, description, scene_id)

    def _resolve_name[Value](self, name: str, value: Value, description: str) -> Reference[Value]:
        name = self._exported_scans.get(name, name)
        frame = parse_frame_id(PurePosixPath(name))
        return Reference(name, value, f"{description} ({name})", frame.scene_id if frame else None)
