"""Attach optional data to a scan. An invalid pose or confidence map does not prevent it from opening."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from scanmend.app.core.assumptions import Assumption, AssumptionKind
from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.point_cloud import PointCloud
from scanmend.app.core.scan import Scan, scale_translation
from scanmend.app.io.cameras.poses import find_pose


def attach_pose[Data: (Scan, PointCloud)](
    scan: Data, path: Path, metres_per_unit: float = 1, embedded_pose: np.ndarray | None = None
) -> Data:
    """Return `scan` with the pose from the sidecar file of `path`, or else the 4 x 4 `embedded_pose`.

    The translation is scaled by `metres_per_unit`. An unreadable pose file becomes an `INVALID_POSE` assumption.
    """
    try:
        sidecar_pose = find_pose(path)
    except ScanmendError as error:
        # The copy has no traceback, whose frames would keep the reader's arrays alive.
        detached_error = ScanmendError(error.text, path=error.path, hint=error.hint)
        assumption = Assumption(AssumptionKind.INVALID_POSE, f"pose: none. {error}", detached_error)
        return replace(scan, assumptions=(*scan.assumptions, assumption))
    pose = embedded_pose if sidecar_pose is None else sidecar_pose
    if pose is None:
        return scan
    return replace(scan, pose=scale_translation(pose, metres_per_unit) @ scan.source_transform)


def attach_confidence[Data: (Scan, PointCloud)](scan: Data, confidence: np.ndarray | None) -> Data:
    """Return `scan` with `confidence` if that is a numeric array of its shape. Any other array is ignored."""
    if confidence is None or confidence.shape != scan.shape or confidence.dtype.kind not in "uif":
        return scan
    return replace(scan, confidence=confidence.astype(np.float32))
