"""Measurements that are stored with a scan under a name.

A record stores the measured pixels and not the values, so that the values follow a change of the calibration.
"""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Self

import cv2
import numpy as np

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.scan import Scan
from scanmend.app.inspection.circle_fit import compute_plane_frame, fit_circle
from scanmend.app.inspection.cylinder_fit import fit_cylinder
from scanmend.app.inspection.line_measurement import measure_line
from scanmend.app.inspection.measurements import fit_region
from scanmend.app.io.items import Item
from scanmend.app.project.project import Project

_RECORD_KIND = "measurements"
_RECORD_VERSION = 1
_MAX_NAME_LENGTH = 100
_CIRCLE_VERTEX_COUNT = 65


class MeasurementKind(StrEnum):
    """The values are stored in records and in JSON."""

    DISTANCE = "distance"
    PLANE = "plane"
    CIRCLE = "circle"
    CYLINDER = "cylinder"


@dataclass(frozen=True, eq=False)
class Measurement:
    """A distance between two flat pixel indices, or a fit to the region of the flat indices `pixels`."""

    kind: MeasurementKind
    pixels: np.ndarray

    def to_record(self, shape: tuple[int, int]) -> dict[str, Any]:
        """Return the JSON record for a scan of `shape`, with `pixels` as pairs of a start and a length."""
        starts = np.flatnonzero(np.diff(self.pixels, prepend=-2) != 1)
        runs = np.column_stack([self.pixels[starts], np.diff(starts, append=len(self.pixels))])
        return {
            "version": _RECORD_VERSION,
            "kind": self.kind.value,
            "shape": list(shape),
            "runs": runs.ravel().tolist(),
        }

    @classmethod
    def from_record(cls, record: Any, shape: tuple[int, int]) -> Self:
        """Parse the result of `to_record`. Raise `ScanmendError` if it is invalid, or not for a scan of `shape`."""
        try:
            if record["version"] != _RECORD_VERSION:
                raise ValueError(f"its version is {record['version']!r}, not {_RECORD_VERSION}; update Scanmend")
            if record["shape"] != list(shape):
                raise ValueError(f"its shape is {record['shape']}, but the scan's is {list(shape)}")
            kind, pixel_count = MeasurementKind(record["kind"]), shape[0] * shape[1]
            starts, lengths = np.array(record["runs"], np.int64).reshape(-1, 2).T
            if min(starts.min(), lengths.min() - 1) < 0 or max((starts + lengths).max(), lengths.sum()) > pixel_count:
                raise ValueError("its pixels are outside the scan")
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise ScanmendError(f"The stored measurement is invalid: {error}.") from None
        return cls(kind, np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum()))


@dataclass(frozen=True, eq=False)
class MeasurementResult:
    """The outcome of a `Measurement`, in the camera frame."""

    kind: MeasurementKind | None
    """None if the measurement could not be evaluated. `summary` is then the error message."""
    summary: str
    """The principal value, such as the diameter."""
    details: tuple[str, ...] = ()
    values: dict[str, Any] = field(default_factory=dict)
    """JSON values, whose keys end in their unit."""
    polylines: tuple[np.ndarray, ...] = ()
    """N x 2 pixel coordinates (x, y) that illustrate the result."""
    residuals: np.ndarray | None = None
    """In metres."""

    @property
    def top_vertex(self) -> np.ndarray:
        """The highest (x, y) of `polylines`, where a label covers none of them."""
        vertices = np.concatenate(self.polylines)
        return vertices[vertices[:, 1].argmin()]


def evaluate_measurement(scan: Scan, measurement: Measurement) -> MeasurementResult:
    """Compute `measurement` on `scan`, or raise `ScanmendError`."""
    evaluate = {
        MeasurementKind.DISTANCE: _evaluate_distance,
        MeasurementKind.PLANE: _evaluate_plane,
        MeasurementKind.CIRCLE: _evaluate_circle,
        MeasurementKind.CYLINDER: _evaluate_cylinder,
    }[measurement.kind]
    return evaluate(scan, measurement.pixels)


def store_measurement(project: Project, item: Item, scan: Scan, name: str, measurement: Measurement) -> None:
    """Store `measurement` of `scan` with `item`, under a `name` that it does not have yet."""
    if not 0 < len(name := name.strip()) <= _MAX_NAME_LENGTH:
        raise ScanmendError(f"A measurement's name has 1 to {_MAX_NAME_LENGTH} characters, not {len(name)}.")
    if name in project.read_notes(item).records.get(_RECORD_KIND, {}):
        raise ScanmendError(f"{item.name} already has a measurement named {name!r}. Delete it, or choose another name.")
    project.set_record(item, _RECORD_KIND, name, measurement.to_record(scan.shape))


def delete_measurement(project: Project, item: Item, name: str) -> None:
    """Delete the measurement `name` of `item`."""
    project.set_record(item, _RECORD_KIND, name, None)


def evaluate_stored_measurements(project: Project, item: Item, scan: Scan) -> dict[str, MeasurementResult]:
    """Return the present result of each measurement of `item`, whose data is `scan`, in the order of their names."""
    results = {}
    for name, record in sorted(project.read_notes(item).records.get(_RECORD_KIND, {}).items()):
        try:
            results[name] = evaluate_measurement(scan, Measurement.from_record(record, scan.shape))
        except ScanmendError as error:
            results[name] = MeasurementResult(None, error.text)
    return results


def _format_vector(vector: np.ndarray, decimal_count: int) -> str:
    return f"({', '.join(f'{value:z.{decimal_count}f}' for value in vector)})"


def _project_circle(scan: Scan, centre: np.ndarray, normal: np.ndarray, diameter: float) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, _CIRCLE_VERTEX_COUNT)
    offsets = np.column_stack([np.cos(angles), np.sin(angles)]) @ compute_plane_frame(normal)[:2]
    return scan.camera.project_points(centre + diameter / 2 * offsets)


def _evaluate_distance(scan: Scan, pixels: np.ndarray) -> MeasurementResult:
    scan.require_calibration("Measuring a distance")
    if not (line := measure_line(scan, int(pixels[0]), int(pixels[-1]))):
        raise ScanmendError("The line has no two pixels with depth.")
    offset = 1000 * line.offset.astype(float)
    length = float(np.linalg.norm(offset))
    return MeasurementResult(
        MeasurementKind.DISTANCE,
        f"{length:.2f} mm",
        (f"dX, dY, dZ {_format_vector(offset, 2)} mm",),
        {"length_mm": length, "offset_mm": offset.tolist()},
        (scan.camera.project_points(line.points[[0, -1]]),),
    )


def _evaluate_plane(scan: Scan, pixels: np.ndarray) -> MeasurementResult:
    plane = fit_region(scan, pixels)
    mask = np.zeros(scan.shape, np.uint8)
    mask.ravel()[pixels] = 1
    contour = max(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], key=len)[:, 0]
    return MeasurementResult(
        MeasurementKind.PLANE,
        f"Flatness {1000 * plane.flatness:.2f} mm",
        (f"RMS {1000 * plane.rms:.3f} mm", f"Tilt {plane.tilt:.2f}°", f"{len(plane.residuals):,} points"),
        {"flatness_mm": 1000 * plane.flatness, "rms_mm": 1000 * plane.rms, "tilt_degrees": plane.tilt},
        (np.vstack([contour, contour[:1]]).astype(float),),
        plane.residuals,
    )


def _evaluate_circle(scan: Scan, pixels: np.ndarray) -> MeasurementResult:
    circle = fit_circle(scan, pixels)
    rms = float(circle.residuals.std())
    return MeasurementResult(
        MeasurementKind.CIRCLE,
        f"Ø {1000 * circle.diameter:.2f} mm",
        (
            f"Centre {_format_vector(1000 * circle.centre, 1)} mm",
            f"Normal {_format_vector(circle.normal, 3)}",
            f"RMS {1000 * rms:.3f} mm over {circle.arc_degrees:.0f}°",
        ),
        {
            "diameter_mm": 1000 * circle.diameter,
            "centre_mm": (1000 * circle.centre).tolist(),
            "normal": circle.normal.tolist(),
            "rms_mm": 1000 * rms,
            "arc_degrees": circle.arc_degrees,
        },
        (_project_circle(scan, circle.centre, circle.normal, circle.diameter),),
        circle.residuals,
    )


def _evaluate_cylinder(scan: Scan, pixels: np.ndarray) -> MeasurementResult:
    cylinder = fit_cylinder(scan, pixels)
    rms = float(cylinder.residuals.std())
    ends = cylinder.centre + np.outer((-0.5, 0.5), cylinder.length * cylinder.axis)
    end_circles = (_project_circle(scan, end, cylinder.axis, cylinder.diameter) for end in ends)
    return MeasurementResult(
        MeasurementKind.CYLINDER,
        f"Ø {1000 * cylinder.diameter:.2f} mm",
        (
            f"Axis {_format_vector(cylinder.axis, 3)} through {_format_vector(1000 * cylinder.centre, 1)} mm",
            f"RMS {1000 * rms:.3f} mm over {cylinder.arc_degrees:.0f}° and {1000 * cylinder.length:.1f} mm",
            f"{cylinder.inlier_fraction:.0%} of the region's points",
        ),
        {
            "diameter_mm": 1000 * cylinder.diameter,
            "centre_mm": (1000 * cylinder.centre).tolist(),
            "axis": cylinder.axis.tolist(),
            "length_mm": 1000 * cylinder.length,
            "rms_mm": 1000 * rms,
            "arc_degrees": cylinder.arc_degrees,
        },
        (scan.camera.project_points(ends), *end_circles),
        cylinder.residuals,
    )
