"""The depth frames in ROS bags and MCAP files."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scanmend.app.core.errors import create_missing_extra_error
from scanmend.app.io.cameras.calibration_fields import Calibration, parse_calibration_fields
from scanmend.app.io.scans.ros_images import decode_color, decode_depth
from scanmend.app.io.scans.ros_topics import Stream, select_camera_info, select_color_stream
from scanmend.app.io.sidecars import SAME_FRAME_SECONDS

_IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_CAMERA_INFO_TYPE = "sensor_msgs/msg/CameraInfo"
_DEPTH_UNITS_PATTERN = re.compile(r"(?P<sensor>.*/)option/depth[ _]units/value", re.IGNORECASE)
"""The RealSense recorder's topic for the metres per depth unit of the sensor whose topics begin with `sensor`."""
_MAX_RECORDING_LAG_NS = 300_000_000
"""How much earlier or later than a depth image the colour image of the same instant may have been recorded."""


class DepthFrame(NamedTuple):
    """One depth image of `topic`, with its calibration and colour image."""

    topic: str
    depth: np.ndarray
    """H x W. Floats are metres; integers are millimetres unless `calibration` states a unit."""
    calibration: Calibration | None
    color_image: np.ndarray | None
    """H x W x 3 RGB, if the recording has an aligned image of the same instant."""


class _Record(NamedTuple):
    topic: str
    recorded_ns: int
    message: Any

    @property
    def captured_seconds(self) -> float:
        """The capture time, or the recording time if the header has none."""
        stamp = self.message.header.stamp
        return stamp.sec + stamp.nanosec / 1e9 or self.recorded_ns / 1e9


def iterate_depth_frames(path: Path) -> Iterator[DepthFrame]:
    """Yield the frames of each topic in `path` that has 16-bit or float images and "depth" in its name."""
    try:
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_typestore
    except ImportError:
        raise create_missing_extra_error("ros", f"Reading {path.name}") from None
    with AnyReader([path], default_typestore=get_typestore(Stores.LATEST)) as reader:
        yield from _Recording(reader).read_frames()


class _Recording:
    """The depth topics of a rosbags `reader`, each paired with its calibration and colour topic."""

    def __init__(self, reader: Any) -> None:
        self._reader = reader
        depth_streams, color_streams, camera_infos = [], [], {}
        self._unit_by_topic: dict[str, float] = {}
        for topic, info in reader.topics.items():
            is_relevant = info.msgtype in (*_IMAGE_TYPES, _CAMERA_INFO_TYPE) or _DEPTH_UNITS_PATTERN.fullmatch(topic)
            if not is_relevant or (record := next(self._read_records({topic}), None)) is None:
                continue
            if _DEPTH_UNITS_PATTERN.fullmatch(topic):
                self._unit_by_topic[topic] = record.message.data
                continue
            stream = Stream(topic, record.message.header.frame_id)
            if info.msgtype == _CAMERA_INFO_TYPE:
                camera_infos[stream] = record.message
            elif "depth" in topic.lower() and decode_depth(record.message) is not None:
                depth_streams.append(stream)
            elif "depth" not in stream.namespace.name.lower() and decode_color(record.message) is not None:
                color_streams.append(stream)
        if not depth_streams:
            raise ValueError(f"none of the topics ({', '.join(sorted(reader.topics)[:8])}) contains depth images")
        self._calibration_by_topic: dict[str, Calibration | None] = {}
        self._color_topic_by_topic: dict[str, str] = {}
        for stream in depth_streams:
            info = select_camera_info(stream, camera_infos)
            self._calibration_by_topic[stream.topic] = info and _parse_camera_info(camera_infos[info], stream.topic)
            if color_stream := select_color_stream(stream, color_streams):
                self._color_topic_by_topic[stream.topic] = color_stream.topic

    def read_frames(self) -> Iterator[DepthFrame]:
        """Yield the frames in recording order, each once the colour images around it have been read."""
        pending: deque[tuple[_Record, float | None]] = deque()
        color_records: deque[_Record] = deque()
        topics = {*self._calibration_by_topic, *self._color_topic_by_topic.values(), *self._unit_by_topic}
        for record in self._read_records(topics):
            while pending and pending[0][0].recorded_ns < record.recorded_ns - _MAX_RECORDING_LAG_NS:
                yield from self._decode_frame(*pending.popleft(), color_records)
            while color_records and color_records[0].recorded_ns < record.recorded_ns - 2 * _MAX_RECORDING_LAG_NS:
                color_records.popleft()
            if record.topic in self._unit_by_topic:
                self._unit_by_topic[record.topic] = record.message.data
            elif record.topic in self._calibration_by_topic:
                pending.append((record, self._get_unit(record)))
            else:
                color_records.append(record)
        for record, unit in pending:
            yield from self._decode_frame(record, unit, color_records)

    def _read_records(self, topics: set[str]) -> Iterator[_Record]:
        connections = [connection for connection in self._reader.connections if connection.topic in topics]
        for connection, recorded_ns, content in self._reader.messages(connections):
            yield _Record(connection.topic, recorded_ns, self._reader.deserialize(content, connection.msgtype))

    def _get_unit(self, record: _Record) -> float | None:
        """Return the metres per depth unit that currently apply to `record`, if the recording states them."""
        for topic, unit in self._unit_by_topic.items():
            if (
                unit > 0
                and (match := _DEPTH_UNITS_PATTERN.fullmatch(topic))
                and record.topic.startswith(match["sensor"])
            ):
                return float(str(np.float32(unit)))  # 0.00025, and not its float32 approximation
        return None

    def _decode_frame(self, record: _Record, unit: float | None, color_records: deque[_Record]) -> Iterator[DepthFrame]:
        if (depth := decode_depth(record.message)) is None:
            return
        calibration = self._calibration_by_topic[record.topic]
        if unit and depth.dtype == np.uint16:
            if calibration:
                calibration = replace(calibration, metres_per_unit=unit)
            else:  # no calibration file will carry the unit
                depth = np.where(depth == np.iinfo(np.uint16).max, 0, depth) * np.float32(unit)
        yield DepthFrame(record.topic, depth, calibration, self._find_color_image(record, depth.shape, color_records))

    def _find_color_image(
        self, record: _Record, shape: tuple[int, ...], color_records: deque[_Record]
    ) -> np.ndarray | None:
        def compute_lag(color_record: _Record) -> float:
            return abs(color_record.captured_seconds - record.captured_seconds)

        color_topic = self._color_topic_by_topic.get(record.topic)
        nearest = min((color for color in color_records if color.topic == color_topic), key=compute_lag, default=None)
        if nearest is None or compute_lag(nearest) >= SAME_FRAME_SECONDS:
            return None
        image = decode_color(nearest.message)
        return image if image is not None and image.shape[:2] == shape else None


def _parse_camera_info(message: Any, image_topic: str) -> Calibration | None:
    """Return the calibration of `image_topic`, or None if the camera is uncalibrated or its lens is unsupported."""
    fields = {name.lower(): value for name, value in vars(message).items()}
    arrays = {name: np.ravel(fields[name]).tolist() for name in ("k", "p", "d")}
    if not arrays["k"][0]:
        return None
    calibration = parse_calibration_fields(
        arrays | {name: fields[name] for name in ("width", "height", "distortion_model")}
    )
    try:
        calibration = calibration.select_for_scan(Path(image_topic))
    except ValueError:
        return None
    if not (roi := message.roi).width or not roi.height:
        return calibration
    return replace(
        calibration,
        camera=calibration.camera.crop_intrinsics(roi.x_offset, roi.y_offset),
        shape=(roi.height, roi.width),
    )
