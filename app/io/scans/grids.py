"""Depth images, disparity images and XYZ maps."""

import io
import re
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from scanmend.app.core.scan import check_point_count
from scanmend.app.io.cameras.calibration_fields import Calibration
from scanmend.app.io.images import decode_image, read_image_file

MAX_CHANNEL_COUNT = 4
"""The most values that an array stores for one point."""
_TIFF_WIDTH_TAG, _TIFF_HEIGHT_TAG = 256, 257
_BIG_TIFF_VERSION = 43
_COLOUR_IMAGE_MESSAGE = "the file is a colour image, not a depth image"


@dataclass(frozen=True, eq=False)
class RawGrid:
    """H x W depth or disparity, or H x W x 3 points, in the file's units, with any other data in the file."""

    values: np.ndarray
    image: np.ndarray | None = None
    calibration: Calibration | None = None
    metres_per_unit: float | None = None
    is_disparity: bool = False
    confidence: np.ndarray | None = None


def squeeze_grid(values: np.ndarray) -> np.ndarray:
    """Reduce `values` to H x W or H x W x 3, by removing singleton axes, alpha and replicated channels."""
    if values.dtype.kind not in "biuf":
        raise ValueError(f"the array has dtype {values.dtype}, not real numbers")
    if values.ndim > 2:
        values = values.squeeze()
    if values.ndim == 3 and len(values) == 3 and values.shape[2] > MAX_CHANNEL_COUNT:
        values = values.transpose(1, 2, 0)
    if values.ndim == 3 and values.shape[2] in (3, 4):
        if values.dtype == np.uint8:
            raise ValueError(_COLOUR_IMAGE_MESSAGE)
        is_greyscale = np.array_equal(values[::8, :, 0], values[::8, :, 1], equal_nan=True)
        return values[..., 0] if is_greyscale else values[..., :3]
    return values


def read_depth_image(path: Path) -> RawGrid:
    """Read a PNG, PGM or TIFF of depths or XYZ coordinates. Raise `ValueError` for an 8-bit or colour image."""
    values = read_image_file(path) if path.suffix.lower() in (".png", ".pgm") else _read_tiff(path)
    if values.dtype == np.uint8:
        raise ValueError("the file is an 8-bit image, but depth needs 16 bits or more")
    values = squeeze_grid(values)
    if values.ndim == 3 and values.dtype.kind == "u":
        raise ValueError(_COLOUR_IMAGE_MESSAGE)
    return RawGrid(values)


def _read_tiff(path: Path) -> np.ndarray:
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    with path.open("rb") as file:  # Pillow opens no float RGB TIFF, but it reads any TIFF's tags
        header = file.read(16)
        if header[:2] not in (b"II", b"MM"):
            raise ValueError("the file has no TIFF header")
        tags = ImageFileDirectory_v2(header if header[2] == _BIG_TIFF_VERSION else header[:8])
        file.seek(tags.next or 0)
        tags.load(file)
    if not all(isinstance(tags.get(tag), int) for tag in (_TIFF_WIDTH_TAG, _TIFF_HEIGHT_TAG)):
        raise ValueError("the TIFF tags state no width and height; the file is truncated or corrupt")
    check_point_count(tags[_TIFF_WIDTH_TAG] * tags[_TIFF_HEIGHT_TAG])
    return decode_image(path)


def read_pfm(path: Path) -> RawGrid:
    """Read a PFM file. A single channel is disparity, unless the file or directory name contains "depth"."""
    content = path.read_bytes()
    header = re.match(rb"P([fF])\s+(\d+)\s+(\d+)\s+([-+.\de]+)\s", content)
    if not header:
        raise ValueError("the file has no PFM header")
    shape = int(header[3]), int(header[2]), 3 if header[1] == b"F" else 1
    check_point_count(shape[0] * shape[1])
    byte_count = 4 * shape[0] * shape[1] * shape[2]
    if len(content) < header.end() + byte_count:
        raise ValueError(f"the file is truncated: it has {len(content) - header.end():,} of {byte_count:,} data bytes")
    values = np.frombuffer(content, "<f4" if float(header[4]) < 0 else ">f4", offset=len(content) - byte_count)
    values = squeeze_grid(values.reshape(shape)[::-1])
    return RawGrid(values, is_disparity=values.ndim == 2 and "depth" not in f"{path.parent.name}/{path.name}".lower())


def check_npy_header(file: IO[bytes]) -> None:
    """Read the NPY header of `file`, and reject a shape that exceeds the point limit."""
    if file.read(6) != b"\x93NUMPY":
        raise ValueError("the file has no NPY header")
    read_header = np.lib.format.read_array_header_1_0 if file.read(2)[0] == 1 else np.lib.format.read_array_header_2_0
    check_point_count(int(np.prod(read_header(file)[0], dtype=object)) // MAX_CHANNEL_COUNT)


def read_npy(path: Path) -> RawGrid:
    """Read an NPY array of depths or points."""
    with path.open("rb") as file:
        check_npy_header(file)
        file.seek(0)
        return RawGrid(squeeze_grid(np.load(file)))


def encode_npy(array: np.ndarray) -> bytes:
    """Encode `array` as an NPY file."""
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()
