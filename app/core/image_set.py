"""Photos of one object, with their masks and optional cameras."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from scanmend.app.core.assumptions import Assumption, AssumptionKind, describe_assumptions
from scanmend.app.core.colours import BACKGROUND_COLOUR, Colour
from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.labels import Labels
from scanmend.app.core.layer_metadata import Box
from scanmend.app.core.layer_types import FOREGROUND
from scanmend.app.core.photo import Photo
from scanmend.inference.voxels.views import GRID_RESOLUTION

RESOLUTIONS = (32, 64, 128)
_TRANSPARENCY_COLOUR = (62, 67, 76)
_MOSAIC_ASPECT_RATIO = 0.8
"""The target width over height of a mosaic. Stored masks are rearranged if the layout changes."""
_MISSING_CAMERAS = Assumption(AssumptionKind.MISSING_CAMERAS, "cameras: none, so they are estimated from the photos")
_OUTDATED_MASKS = Assumption(
    AssumptionKind.OUTDATED_MASKS,
    "masks: a photo has changed, so the corrected masks are not used until they are approved again",
)


@dataclass(frozen=True, eq=False)
class Mosaic:
    """The photos of an image set in one image, so that their masks form one layer."""

    colours: np.ndarray
    """H x W x 3 RGB."""
    valid: np.ndarray
    """H x W: False in the gaps between the photos."""

    @property
    def shape(self) -> tuple[int, int]:
        """The height and width in pixels."""
        return self.valid.shape[0], self.valid.shape[1]

    def to_rgba(self) -> np.ndarray:
        """Return `colours` as H x W x 4 opaque RGBA."""
        return cv2.cvtColor(self.colours, cv2.COLOR_RGB2RGBA)


@dataclass(frozen=True, eq=False)
class ImageSet:
    """The photos of one object, with the options of its reconstruction. `read_image_set` creates one."""

    name: str
    photos: tuple[Photo, ...]
    active_indices: tuple[int, ...]
    """The indices of the photos to reconstruct from."""
    is_centred: bool = False
    """Whether the cameras follow the 3D-R2N2 conventions."""
    turntable: bool = False
    """Whether photos without cameras are evenly spaced over one revolution."""
    resolution: int = GRID_RESOLUTION
    assumptions: tuple[Assumption, ...] = ()
    """The guesses and omissions of the reader and of preprocessing."""
    corrected_masks: np.ndarray | None = None
    """The H x W mosaic of the user's masks."""
    has_recovered_cameras: bool = False
    """Whether the cameras were estimated from the photos. The world frame then has an arbitrary scale."""
    is_preprocessed: bool = False
    """Whether `photogrammetry.preprocessing` has processed the set."""
    has_outdated_masks: bool = False
    """Whether corrected masks exist, but are not used because a photo has changed."""

    @property
    def has_cameras(self) -> bool:
        """Whether any photo has a camera."""
        return any(photo.camera for photo in self.photos)

    @property
    def has_world_frame(self) -> bool:
        """Whether the user's cameras define the world frame, in which a result is comparable with ground truth."""
        return self.has_cameras and not self.is_centred and not self.has_recovered_cameras

    @property
    def notes(self) -> tuple[str, ...]:
        """The descriptions of `assumptions` and of any outdated masks, which accompany a prediction or an export."""
        return describe_assumptions([*self.assumptions, *([_OUTDATED_MASKS] if self.has_outdated_masks else [])])

    @property
    def camera_warnings(self) -> tuple[str, ...]:
        """Those of `notes` that say why recovered cameras are not verified, or why there are none."""
        return describe_assumptions(
            assumption for assumption in self.assumptions if assumption.kind is AssumptionKind.UNVERIFIED_CAMERAS
        )

    @property
    def assumed(self) -> tuple[str, ...]:
        """`notes`, and the description of missing cameras, for display."""
        return self.notes if self.has_cameras or self.turntable else (*self.notes, _MISSING_CAMERAS.description)

    def but(self, *, views: int | None = None, resolution: int | None = None, turntable: bool = False) -> Self:
        """Return a copy that uses only the first `views` photos, another `resolution`, or `turntable` cameras."""
        if resolution not in (None, *RESOLUTIONS):
            raise ScanmendError(f"The resolution must be 32, 64 or 128, but is {resolution}.")
        if views is not None and views < 1:
            raise ScanmendError(f"The number of views must be at least 1, but is {views}.")
        result = replace(self, resolution=resolution or self.resolution, turntable=turntable or self.turntable)
        if views and not (self.has_cameras or result.turntable):  # excludes later photos from camera recovery
            masks = self.corrected_masks
            result = replace(result, photos=self.photos[:views], corrected_masks=None)
            if masks is not None:
                result = replace(result, corrected_masks=result._rearrange_mosaic(masks, self.tiles))
        return replace(
            result, active_indices=tuple(index for index in self.active_indices[:views] if index < len(result.photos))
        )

    @cached_property
    def tiles(self) -> dict[str, Box]:
        """The rectangle of each photo in the mosaic, by photo name."""
        width, height = np.max([photo.size for photo in self.photos], axis=0).tolist()
        column_count = max(round(math.sqrt(_MOSAIC_ASPECT_RATIO * len(self.photos) * height / width)), 1)
        gap = max(width, height) // 40 + 1
        return {
            photo.name: (index % column_count * (width + gap), index // column_count * (height + gap), *photo.size)
            for index, photo in enumerate(self.photos)
        }

    @property
    def shape(self) -> tuple[int, int]:
        """The height and width of the mosaic in pixels."""
        tiles = self.tiles.values()
        return max(y + height for _, y, _, height in tiles), max(x + width for x, _, width, _ in tiles)

    def get_tile(self, mosaic: np.ndarray, index: int) -> np.ndarray:
        """Return the view of the H x W `mosaic` that belongs to the photo at `index`."""
        x, y, width, height = self.tiles[self.photos[index].name]
        return mosaic[y : y + height, x : x + width]

    def assemble_mosaic(self, images: Sequence[np.ndarray], fill_value: Colour | int = 0) -> np.ndarray:
        """Arrange `images`, one for each photo at its working size, in a mosaic whose gaps are `fill_value`."""
        mosaic = np.full((*self.shape, *images[0].shape[2:]), fill_value, images[0].dtype)
        for index, image in enumerate(images):
            self.get_tile(mosaic, index)[:] = image
        return mosaic

    def build_mosaic(self) -> Mosaic:
        """Decode all photos, and return their mosaic."""
        colours = self.assemble_mosaic([_composite_on_grey(photo.pixels) for photo in self.photos], BACKGROUND_COLOUR)
        return Mosaic(colours, self.assemble_mosaic([np.ones(photo.size[::-1], bool) for photo in self.photos]))

    def get_mask(self, index: int) -> np.ndarray:
        """Return the H x W uint8 mask of the photo at `index`: 255 on the object, and 0 on the background."""
        photo = self.photos[index]
        if self.corrected_masks is None:
            return photo.mask
        corrected, source = self.get_tile(self.corrected_masks, index), photo.source_mask
        # Unchanged pixels retain the soft edges of the source mask.
        return corrected if source is None else np.where((corrected > 127) == (source > 127), source, corrected)

    def get_image(self, index: int) -> np.ndarray:
        """Return the undistorted H x W x 4 RGBA of the photo at `index`, with its mask as alpha."""
        photo = self.photos[index]
        return photo.undistort_image(
            cv2.insertChannel(np.ascontiguousarray(self.get_mask(index)), photo.pixels.copy(), 3)
        )

    def _rearrange_mosaic(self, mosaic: np.ndarray, tiles: Mapping[str, Box]) -> np.ndarray:
        """Convert a mask `mosaic` with other `tiles` to this set's layout. A new photo has its default mask."""
        return self.assemble_mask_mosaic(
            {name: mosaic[y : y + height, x : x + width] for name, (x, y, width, height) in tiles.items()}
        )

    def assemble_mask_mosaic(self, masks: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return a binary mosaic of `masks`, which have any size, by photo name. Other photos use `Photo.mask`."""
        resized_masks = []
        for photo in self.photos:
            source = masks.get(photo.name)
            is_usable = source is not None and source.size and photo.matches_aspect_ratio(source.shape[::-1])
            mask = cv2.resize(source, photo.size) if source is not None and is_usable else photo.mask
            resized_masks.append((mask > 127) * np.uint8(255))
        return self.assemble_mosaic(resized_masks)

    def replace_masks(self, masks: Mapping[int, np.ndarray]) -> Self:
        """Return a copy with `masks` for some active photos, by index. Inactive photos get empty masks."""
        mosaic = np.zeros(self.shape, np.uint8)
        for index in self.active_indices:
            self.get_tile(mosaic, index)[:] = masks[index] if index in masks else self.get_mask(index)
        return replace(self, corrected_masks=mosaic)

    def apply_label_masks(self, labels: Labels) -> Self:
        """Return the set with the corrected masks of `labels`. Outdated masks are replaced by the images' own."""
        masks = labels.select_current().get(FOREGROUND.name)
        if masks is not None:
            tiles = labels.metadata[FOREGROUND.name].tiles
            masks = masks.copy() if tiles == self.tiles else self._rearrange_mosaic(masks, tiles)
        return replace(self, corrected_masks=masks, has_outdated_masks=FOREGROUND.name in labels.outdated_layers)


def _composite_on_grey(pixels: np.ndarray) -> np.ndarray:
    """Composite H x W x 4 RGBA `pixels` over grey, and return RGB."""
    alpha, colours = cv2.extractChannel(pixels, 3), cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB)
    if alpha.min() == 255:
        return colours
    opacity = alpha / np.float32(255)
    return cv2.blendLinear(colours, np.full_like(colours, _TRANSPARENCY_COLOUR), opacity, 1 - opacity)
