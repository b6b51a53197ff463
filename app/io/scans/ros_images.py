"""Decoding of ROS `Image` and `CompressedImage` messages."""

from typing import Any

import cv2
import numpy as np

from scanmend.app.core.scan import check_point_count

_DEPTH_DTYPES = {"16uc1": "u2", "mono16": "u2", "32fc1": "f4"}
_COLOR_ENCODINGS = ("rgb8", "bgr8", "rgba8", "bgra8")
_COMPRESSION_HEADER_BYTES = 12
"""Bytes before the PNG in a compressedDepth message: a format number, and two floats that undo its quantisation."""


def decode_depth(message: Any) -> np.ndarray | None:
    """Return H x W uint16 or float32 depth, or None if `message` is another kind of image."""
    if hasattr(message, "encoding"):
        if (dtype := _DEPTH_DTYPES.get(message.encoding.lower())) is None:
            return None
        rows = _get_rows(message, np.dtype(dtype).itemsize)
        return rows.view((">" if message.is_bigendian else "<") + dtype).astype(dtype)
    if "compresseddepth" not in message.format.lower():
        return None
    values = cv2.imdecode(message.data[_COMPRESSION_HEADER_BYTES:], cv2.IMREAD_UNCHANGED)
    if values is None:
        raise ValueError(f"the depth images have the format {message.format!r}, but only PNG is supported")
    if not message.format.lower().startswith("32fc1"):
        return values
    scale, shift = message.data[4:_COMPRESSION_HEADER_BYTES].view("<f4")
    return np.divide(scale, values - shift, out=np.zeros(values.shape, np.float32), where=values > 0)


def decode_color(message: Any) -> np.ndarray | None:
    """Return H x W x 3 uint8 RGB, or None if `message` is another kind of image."""
    if not hasattr(message, "encoding"):
        return cv2.imdecode(message.data, cv2.IMREAD_COLOR_RGB) if len(message.data) else None
    if (encoding := message.encoding.lower()) not in _COLOR_ENCODINGS:
        return None
    channel_count = 4 if "a" in encoding else 3
    pixels = _get_rows(message, channel_count).reshape(message.height, message.width, channel_count)
    return np.ascontiguousarray(pixels[..., :3] if encoding.startswith("rgb") else pixels[..., 2::-1])


def _get_rows(message: Any, bytes_per_pixel: int) -> np.ndarray:
    """Return the bytes of each row, without padding."""
    check_point_count(message.height * message.width)
    padded_rows = message.data.reshape(message.height, message.step)
    return np.ascontiguousarray(padded_rows[:, : message.width * bytes_per_pixel])
