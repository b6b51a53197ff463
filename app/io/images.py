"""Image decoding and encoding. Python does the file I/O, because OpenCV cannot open every path on every system."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from scanmend.app.core.scan import check_point_count
from scanmend.app.utils.atomic_write import write_bytes

Image.MAX_IMAGE_PIXELS = None  # check_point_count enforces the limit instead
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


def read_image_file(path: Path) -> np.ndarray:
    """Read `path` as H x W greyscale or H x W x 3 RGB, in the file's dtype."""
    with Image.open(path) as header:
        check_point_count(header.width * header.height)
    return decode_image(path)


def decode_image(path: Path) -> np.ndarray:
    """Decode `path` as `read_image_file` does, without checking the pixel count first."""
    image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    if image is None:
        raise ValueError("the image data is truncated or corrupt")
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB) if image.ndim == 3 else image


def encode_png(image: np.ndarray) -> bytes:
    """Encode an 8-bit or 16-bit `image` (H x W, H x W x 3 RGB or H x W x 4 RGBA) as PNG."""
    if image.ndim == 3:
        image = image[..., [2, 1, 0, 3][: image.shape[2]]]  # OpenCV expects BGR
    _, content = cv2.imencode(".png", image)
    return content.tobytes()


def write_png(path: Path, image: np.ndarray) -> None:
    """Write `image` to `path` as PNG, atomically and without an fsync."""
    write_bytes(path, encode_png(image), sync=False)
