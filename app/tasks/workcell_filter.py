"""Apply a workcell to a scan: mask the points outside the work areas, and compare depth with the reference."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.parts import Box3D
from scanmend.app.core.point_cloud import PointCloud, ScanOrCloud
from scanmend.app.project.project import Project
from scanmend.app.project.settings import WorkArea

_MIN_TOLERANCE_PX = 2.0
"""The minimum depth tolerance for a point on the reference, in pixel widths."""
_TOLERANCE_SIGMAS = 3.5
"""The same tolerance in standard deviations of the scan's residuals."""
_MAD_TO_SIGMA = 1.48
_MAX_RELATIVE_NOISE = 0.02
"""A larger residual, as a fraction of depth, is not noise."""
_MAX_BEHIND_FRACTION = 0.2
"""The reference is rejected if this fraction of the points is behind it, and these outnumber the points on it."""
_BEHIND_FACTOR = 2.5
"""A point that is more than this multiple of the tolerance behind the reference is an artefact."""


@dataclass(frozen=True, eq=False)
class WorkcellFilter:
    """The work areas in the camera frame and a reference depth image. Either may be absent."""

    work_areas: tuple[Box3D, ...] = ()
    reference: np.ndarray | None = None
    """H x W depth of the empty workcell in metres, from the same fixed camera as the scans; 0 where unknown."""

    def mask_outside(self, scan: ScanOrCloud) -> np.ndarray:
        """Return the H x W mask of the points outside all work areas."""
        if not self.work_areas:
            return np.zeros(scan.shape, bool)
        is_outside, points = scan.valid, scan.points.reshape(len(scan.valid), -1, 3)
        for box in self.work_areas:
            camera_to_box = np.column_stack([box.axes.T, -box.axes.T @ box.centre]) / (box.size[:, None] / 2)
            is_inside = cv2.inRange(cv2.transform(points, camera_to_box), np.full(3, -1.0), np.ones(3))
            is_outside = is_outside & (is_inside == 0).reshape(scan.shape)
        return is_outside

    def compare_with_reference(self, scan: ScanOrCloud) -> tuple[np.ndarray, np.ndarray]:
        """Return two H x W masks: the points on or behind the reference surface, and those far behind it."""
        if self.reference is None:
            return np.zeros(scan.shape, bool), np.zeros(scan.shape, bool)
        if isinstance(scan, PointCloud):
            scan.require_camera("A comparison with the empty workcell")
        if self.reference.shape != scan.shape:
            sizes = [f"{shape[1]} x {shape[0]}" for shape in (self.reference.shape, scan.shape)]
            raise ScanmendError(f"The scan of the empty workcell is {sizes[0]}, but this scan is {sizes[1]}.")
        is_comparable = scan.valid & (self.reference > 0)
        pixel_width = np.maximum(scan.depth, 1e-6) / np.float32(scan.camera.focal_length)
        residuals = (scan.depth - self.reference) / pixel_width
        sample = residuals[::4, ::4][is_comparable[::4, ::4]]
        # Parts are in front of the reference, so small positive residuals measure only the noise.
        max_noise = _MAX_RELATIVE_NOISE * scan.camera.focal_length
        noise, behind_count = sample[(sample >= 0) & (sample < max_noise)], np.count_nonzero(sample >= max_noise)
        if behind_count > max(_MAX_BEHIND_FRACTION * len(sample), 2 * len(noise)):
            raise ScanmendError(
                f"{behind_count / len(sample):.0%} of the points lie behind the empty workcell, so the camera or the "
                "bin has moved. Set the empty workcell again, or clear it."
            )
        sigma = _MAD_TO_SIGMA * np.median(noise) if len(noise) else 0
        tolerance = max(_MIN_TOLERANCE_PX, _TOLERANCE_SIGMAS * sigma)
        # At a depth edge, a small camera shift reveals the farther surface.
        far_residuals = (scan.depth - cv2.dilate(self.reference, np.ones((5, 5), np.uint8))) / pixel_width
        return is_comparable & (residuals > -tolerance), is_comparable & (far_residuals > _BEHIND_FACTOR * tolerance)

    def compute_excluded_mask(self, scan: ScanOrCloud) -> np.ndarray:
        """Return the H x W mask of the points that cannot belong to a part."""
        return self.mask_outside(scan) | self.compare_with_reference(scan)[0]


def convert_to_box(work_area: WorkArea) -> Box3D:
    """Return the stored `work_area` as a box in the camera frame, in metres."""
    return Box3D(np.array(work_area.centre), np.array(work_area.size), np.array(work_area.axes))


def convert_to_work_area(box: Box3D) -> WorkArea:
    """Return the stored form of `box`."""
    return WorkArea(centre=box.centre.tolist(), size=box.size.tolist(), axes=box.axes.tolist())


def read_workcell_filter(project: Project, scan_path: Path | None) -> WorkcellFilter | None:
    """Return the work areas and reference for the scan at `scan_path`, or None if it has neither."""
    work_areas, reference = project.get_workcell(scan_path).work_areas, project.load_reference(scan_path)
    if not work_areas and reference is None:
        return None
    return WorkcellFilter(tuple(map(convert_to_box, work_areas)), reference)
