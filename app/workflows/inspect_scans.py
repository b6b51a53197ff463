"""Inspect scans: the verdict on each posed part, and the stored measurements."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.hints import Hint
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.layer_types import POSES
from scanmend.app.core.scan import Scan
from scanmend.app.inspection.named_measurements import MeasurementResult, evaluate_stored_measurements
from scanmend.app.io.items import Item
from scanmend.app.models.model import Model
from scanmend.app.models.registry import select_model
from scanmend.app.project.project import Project
from scanmend.app.tasks.poses.deviation import PartDeviation, exclude_artefacts, measure_parts
from scanmend.app.tasks.poses.mesh_library import open_project_library
from scanmend.app.utils.batch_report import BatchReport
from scanmend.app.utils.parallel import parallel_map
from scanmend.app.utils.progress import ProgressCallback, ignore_progress

type PoseLayer = tuple[np.ndarray, LayerMetadata]


@dataclass(frozen=True, eq=False)
class ScanInspection:
    """The results for the scan `name`. Verdicts depend on a tolerance, and so are computed on demand."""

    name: str
    scan: Scan
    parts: list[PartDeviation]
    measurements: dict[str, MeasurementResult]
    pose_status: str | None
    """The review status of the stored poses, "predicted" for estimates, or None if there are no CAD meshes."""

    def to_json(self, tolerance_mm: float) -> dict[str, Any]:
        """Return the entry in the output of `inspect --json`."""
        return {
            "name": self.name,
            "tolerance_mm": tolerance_mm,
            "poses": self.pose_status,
            "parts": [_encode_part(part, tolerance_mm / 1000) for part in self.parts],
            "measurements": [
                {"name": name, "kind": result.kind, **(result.values if result.kind else {"error": result.summary})}
                for name, result in self.measurements.items()
            ],
        }


def inspect_scan(
    project: Project, item: Item, scan: Scan, layer: PoseLayer | None, status: str | None
) -> ScanInspection:
    """Measure the poses `layer` of `scan`, which has the `pose_status` `status`, and the measurements of `item`."""
    parts = measure_parts(scan, open_project_library(project, item.path), *layer) if layer else []
    return ScanInspection(item.name, scan, parts, evaluate_stored_measurements(project, item, scan), status)


def inspect_items(
    project: Project, items: Sequence[Item], report: BatchReport, progress_callback: ProgressCallback = ignore_progress
) -> Iterator[ScanInspection]:
    """Inspect each of `items` at its stored poses or, if it has none, at estimated ones. Errors go to `report`."""
    get_model = cache(lambda: select_model(project, POSES.name, None))
    job_results = parallel_map(lambda item: _inspect_item(project, item, get_model), items)
    for _, inspection in report.collect_results(progress_callback(job_results, len(items))):
        yield inspection


def _inspect_item(project: Project, item: Item, get_model: Callable[[], Model]) -> ScanInspection:
    scan = project.read_scan(item, "Inspection")
    labels = project.labels(item, scan)
    if (metadata := labels.metadata.get(POSES.name)) and metadata.status != "rejected":
        layer = exclude_artefacts(labels.values[POSES.name], labels), metadata
        return inspect_scan(project, item, scan, layer, metadata.status)
    if project.get_cad_path(item.path):
        prediction = get_model().predict(scan)
        layer = exclude_artefacts(prediction.values, labels), prediction.metadata
        return inspect_scan(project, item, scan, layer, "predicted")
    inspection = inspect_scan(project, item, scan, None, None)
    if not inspection.measurements:
        raise ScanmendError(f"{item.name} has no CAD meshes and no stored measurements.", hint=Hint.SET_CAD_MESHES)
    return inspection


def _encode_part(part: PartDeviation, tolerance: float) -> dict[str, Any]:
    is_finite = part.deviation is not None and math.isfinite(part.deviation)
    return {
        "id": part.pose.id,
        "name": part.name,
        "verdict": part.classify(tolerance).value,
        "deviation_mm": 1000 * part.deviation if part.deviation is not None and is_finite else None,
        "material_missing": part.deviation is not None and not is_finite,
        "rms_mm": None if part.rms is None else 1000 * part.rms,
        "within": part.compute_fraction_within(tolerance),
        "coverage": part.coverage,
        "points": len(part.known_distances),
    }
