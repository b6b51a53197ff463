"""Decode photos and their masks: JPEG, PNG, TIFF, HEIC and other formats, with 8 or 16 bits."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from scanmend.app.core.errors import ScanmendError, create_missing_extra_error, wrap_read_errors
from scanmend.app.core.photo import Photo
from scanmend.app.core.photo_camera import PhotoCamera
from scanmend.app.io.image_sets.layout import HEIC_SUFFIXES, find_mask

MAX_PIXEL_COUNT = 210_000_000
Image.MAX_IMAGE_PIXELS = None  # `_open_image` enforces MAX_PIXEL_COUNT instead
_FILM_DIAGONAL_MM = math.hypot(36, 24)
_MILLIMETRES_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0}
"""The length of each value of EXIF's FocalPlaneResolutionUnit."""
_WHITE_LEVELS = (1, 255, 1023, 4095, 16383, 65535)
"""The maxima of floats and of 8 to 16 bits. Industrial cameras store 10, 12 or 14 bits in 16-bit files."""
_MIN_INVERTED_BORDER_LEVEL = 230
"""A mask whose border is brighter on average marks the background, and is inverted."""


def _open_image(path: Path) -> Image.Image:
    if path.suffix.lower() in HEIC_SUFFIXES:
        try:
            from pillow_heif import register_heif_opener
        except ImportError:
            raise create_missing_extra_error("heic", f"Reading {path.name}") from None
        register_heif_opener()
    image = Image.open(path)
    if image.width * image.height > MAX_PIXEL_COUNT:
        image.close()
        raise ValueError(
            f"the header declares {image.width} x {image.height} pixels, and the limit is {MAX_PIXEL_COUNT:,}"
        )
    return image


@dataclass(frozen=True, eq=False)
class PhotoFile(Photo):
    """A photo that Pillow decodes from its file."""

    @classmethod
    def open(cls, path: Path, name: str, max_size: int) -> Self:
        """Read only the header at `path`. The working size is at most `max_size` pixels wide and high."""
        with wrap_read_errors(path), _open_image(path) as image:
            # For a PNG, requesting EXIF data that is not in the header would decode the whole image.
            has_exif = "exif" in image.info or image.format == "TIFF"
            orientation = image.getexif().get(ExifTags.Base.Orientation, 1) if has_exif else 1
            is_transposed = orientation in (5, 6, 7, 8) and image.format != "TIFF"  # Pillow rotates TIFFs
            width, height = image.size[::-1] if is_transposed else image.size
        factor = min(max_size / max(width, height), 1)
        size = max(round(width * factor), 1), max(round(height * factor), 1)
        return cls(name, path, (width, height), size, orientation if orientation in range(1, 9) else 1)

    def read_pixels(self, size: tuple[int, int]) -> np.ndarray:
        """Decode the upright H x W x 4 uint8 RGBA at `size` (width, height)."""
        with wrap_read_errors(self.path), _open_image(self.path) as image:
            image.draft("RGB", size[::-1] if self.is_transposed else size)
            upright = ImageOps.exif_transpose(image) if self.orientation > 1 else image
            if upright.mode.startswith(("I", "F")):
                return cv2.cvtColor(_convert_to_uint8(np.asarray(upright, np.float32), size), cv2.COLOR_GRAY2RGBA)
            pixels = np.asarray(upright.convert("RGBA"))
        return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)

    def read_mask_file(self) -> np.ndarray | None:
        """Return the sidecar mask at the working size, or None if there is none."""
        path = find_mask(self.path)
        return read_mask(path, self) if path else None

    def read_lens(self) -> tuple[str, float | None]:
        """Return the EXIF lens identifier, and the focal length over the image diagonal if EXIF gives it."""
        with wrap_read_errors(self.path), _open_image(self.path) as image:
            exif = image.getexif() if "exif" in image.info or image.format == "TIFF" else Image.Exif()
            tags = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}

        def get_positive_tag(name: str) -> float:
            value = tags.get(ExifTags.Base[name], 0)
            return float(value) if hasattr(value, "__float__") and float(value) > 0 else 0.0

        focal_mm = get_positive_tag("FocalLength")
        focal_ratio = get_positive_tag("FocalLengthIn35mmFilm") / _FILM_DIAGONAL_MM
        if not focal_ratio:
            unit = _MILLIMETRES_PER_UNIT.get(int(get_positive_tag("FocalPlaneResolutionUnit") or 2), math.inf)
            # These tags describe the image as captured, which may have been downsampled since.
            diagonal = math.hypot(
                get_positive_tag("ExifImageWidth"), get_positive_tag("ExifImageHeight")
            ) or math.hypot(*self.full_size)
            focal_ratio = focal_mm * get_positive_tag("FocalPlaneXResolution") / unit / diagonal
        return f"{tags.get(ExifTags.Base.Model)} {focal_mm:.2f} {focal_ratio:.3f}", focal_ratio or None

    def attach_camera(self, camera: PhotoCamera, source: Path) -> Self:
        """Return a copy with `camera`, which was read from `source`, converted to the upright working size.

        Calibration tools ignore EXIF, so `camera` refers to the stored pixels unless its aspect ratio differs.
        """
        size = camera.size or self.stored_size
        intrinsics = camera.intrinsics
        if not camera.size and self.is_transposed and (intrinsics[0, 2] > intrinsics[1, 2]) != (size[0] > size[1]):
            size = self.full_size
        if not self.is_transposed or self.matches_aspect_ratio(size[::-1]):
            size = size[::-1] if self.is_transposed else size
            intrinsics = self.compute_upright_transform(size) @ intrinsics
        if not self.matches_aspect_ratio(size):
            photo_size = " x ".join(map(str, self.full_size))
            raise ScanmendError(f"{source} is for {size[0]:g} x {size[1]:g}, but {self.name} is {photo_size}.")
        return self.replace_camera(
            camera=replace(camera, intrinsics=intrinsics, size=size).resize_intrinsics(self.size)
        )


def _convert_to_uint8(grey: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize the H x W float `grey` to `size`, and scale it to uint8 by the smallest range that contains it."""
    grey = np.nan_to_num(grey, posinf=0, neginf=0)
    white_level = next((scale for scale in _WHITE_LEVELS if grey.max() <= scale), float(grey.max()))
    return cv2.convertScaleAbs(cv2.resize(grey, size, interpolation=cv2.INTER_AREA), alpha=255 / white_level)


def read_mask(path: Path, photo: Photo) -> np.ndarray:
    """Read the mask at `path` as H x W uint8 at the working size of `photo`, with 255 on the object."""
    with wrap_read_errors(path), _open_image(path) as stored_image:
        image = ImageOps.exif_transpose(stored_image)
        rgba = image.convert("RGBA") if image.has_transparency_data else None
        levels = np.array(rgba.getchannel("A") if rgba else 255, np.float32)
        if levels.all():
            levels = np.array(image.convert("F"))
    if photo.is_transposed and not photo.matches_aspect_ratio(levels.shape[::-1]):
        levels = photo.apply_orientation(levels)
    if not photo.matches_aspect_ratio(levels.shape[::-1]):
        size = " x ".join(map(str, photo.full_size))
        raise ScanmendError(f"{path} is {image.width} x {image.height}, but {photo.name} is {size}.")
    resized = cv2.resize(levels, photo.size, interpolation=cv2.INTER_AREA)
    mask = cv2.convertScaleAbs(resized, alpha=255 / float(levels.max() or 1))
    is_inverted = (
        np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean() > _MIN_INVERTED_BORDER_LEVEL
        and mask.min() < 128
    )
    return 255 - mask if is_inverted else mask
