"""The result of a point cloud reader, before conversion to a scan."""

from dataclasses import dataclass

import numpy as np

from scanmend.app.core.camera import Camera

_INTENSITY_NAMES = ("intensity", "texture32", "scalar_intensity", "reflectance", "i")
CONFIDENCE_NAMES = ("confidence", "confidence32", "snr")


@dataclass(frozen=True, eq=False)
class RawCloud:
    """A point cloud in the order, frame and units of its file."""

    fields: np.ndarray
    """One record for each point, in the file's order and units, with at least x, y and z."""
    shape: tuple[int, int] | None = None
    """The grid's height and width, if the file has one."""
    pixels: np.ndarray | None = None
    """Each point's flat index in the grid; None is raster order."""
    metres_per_unit: float | None = None
    camera: Camera | None = None
    pose: np.ndarray | None = None
    """4 x 4 from the file's frame to the world, in the file's units."""
    viewpoint: tuple[str, ...] = ("0", "0", "0", "1", "0", "0", "0")
    """A PCD file's VIEWPOINT, which is kept for export."""

    def __post_init__(self) -> None:
        if any(self.find_field(axis) is None for axis in "xyz"):
            raise ValueError(
                f"the points need the fields x, y and z, but have {', '.join(self.fields.dtype.names or ())}"
            )

    def find_field(self, *names: str) -> np.ndarray | None:
        """Return the first field that matches one of the lower-case `names`, ignoring case, or None."""
        keys = {key.lower(): key for key in self.fields.dtype.names or ()}
        keys = {name.removeprefix("scalar_"): key for name, key in keys.items()} | keys  # CloudCompare's prefix
        return next((self.fields[keys[name]] for name in names if name in keys), None)

    def _stack_fields(self, names: tuple[str, str, str]) -> np.ndarray | None:
        """Return the fields `names` as N x 3, without a copy if they are adjacent. Return None if one is missing."""
        columns = [column for name in names if (column := self.find_field(name)) is not None]
        if len(columns) < len(names):
            return None
        first, item_size = columns[0], columns[0].itemsize
        if all(
            column.dtype == first.dtype and column.ctypes.data == first.ctypes.data + index * item_size
            for index, column in enumerate(columns)
        ):
            strides = first.strides[0], item_size
            return np.lib.stride_tricks.as_strided(first, (len(first), 3), strides, writeable=False)
        return np.column_stack(columns)

    @property
    def xyz(self) -> np.ndarray:
        """The N x 3 coordinates, in the file's frame and units."""
        points = self._stack_fields(("x", "y", "z"))
        assert points is not None
        return points

    @property
    def colours(self) -> np.ndarray | None:
        """The N x 3 RGB colours or N intensities, or None if the file has neither."""
        for names in (("red", "green", "blue"), ("r", "g", "b")):
            if (colours := self._stack_fields(names)) is not None:
                return colours
        packed = self.find_field("rgb", "rgba")
        if packed is not None and packed.itemsize == 4:
            return np.ascontiguousarray(packed).view(np.uint8).reshape(-1, 4)[:, 2::-1]
        return self.find_field(*_INTENSITY_NAMES)


def build_records(columns: dict[str, np.ndarray]) -> np.ndarray:
    """Combine `columns` of equal length into a structured array, with one field for each."""
    return np.rec.fromarrays(
        list(columns.values()), dtype=[(name, column.dtype, column.shape[1:]) for name, column in columns.items()]
    ).view(np.ndarray)
