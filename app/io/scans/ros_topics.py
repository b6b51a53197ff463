"""Pair a depth topic of a ROS recording with its camera_info topic and its colour topic."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

_REGISTERED_PATTERN = re.compile(r"depth_to_(?P<target>[a-z0-9]+)|depth_registered", re.IGNORECASE)
_COLOR_NAMES = ("color", "rgb")
_TRANSPORT_NAMES = ("compressed", "compressedDepth")


class Stream(NamedTuple):
    """A topic, with the `frame_id` of its first message."""

    topic: str
    frame_id: str

    @property
    def namespace(self) -> PurePosixPath:
        """The namespace that a camera's images share with its camera_info."""
        path = PurePosixPath(self.topic)
        path = (path.parent if path.name in _TRANSPORT_NAMES else path).parent
        return path.parent if path.name in ("image", "info") else path  # RealSense: Depth_0/image/data

    @property
    def frame(self) -> str:
        """The name of the optical frame, or "" if there is none. The RealSense recorder writes a number there."""
        return "" if self.frame_id.isdigit() else self.frame_id.lstrip("/")


def select_camera_info(depth: Stream, camera_infos: Iterable[Stream]) -> Stream | None:
    """Return the one of `camera_infos` that describes the pixels of `depth`."""

    def is_candidate(info: Stream) -> bool:
        if info.namespace == depth.namespace or _has_same_optical_frame(depth, info):
            return True
        # A driver may publish depth_camera_info above its images. That never describes depth in another camera.
        is_registered = _REGISTERED_PATTERN.search(depth.topic + info.topic)
        return not is_registered and "depth" in info.topic.lower() and info.namespace == depth.namespace.parent

    def compute_rank(info: Stream) -> tuple[bool, int, bool]:
        is_contradicted = bool(depth.frame and info.frame and depth.frame != info.frame)
        return not is_contradicted, _count_shared_components(depth, info), "depth" in info.topic.lower()

    return max(filter(is_candidate, camera_infos), key=compute_rank, default=None)


def select_color_stream(depth: Stream, color_streams: Iterable[Stream]) -> Stream | None:
    """Return the one of `color_streams` whose pixels are aligned with those of `depth`."""
    candidates = (color for color in color_streams if _has_same_optical_frame(depth, color))
    return max(candidates, key=lambda color: _count_shared_components(depth, color), default=None)


def _has_same_optical_frame(depth: Stream, other: Stream) -> bool:
    if depth.frame and depth.frame == other.frame:
        return True
    if not (match := _REGISTERED_PATTERN.search(depth.topic)) or other.namespace.parent != depth.namespace.parent:
        return False
    target = (match["target"] or "color").lower()
    return other.namespace.name.lower() in (_COLOR_NAMES if target in _COLOR_NAMES else (target,))


def _count_shared_components(first: Stream, second: Stream) -> int:
    namespaces = first.namespace, *first.namespace.parents
    return sum(second.namespace.is_relative_to(namespace) for namespace in namespaces)
