"""Remove the artefacts from scans before they are meshed."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.layer_types import ARTEFACTS
from scanmend.app.core.scan import Scan
from scanmend.app.io.items import Item
from scanmend.app.models.registry import select_model
from scanmend.app.multiview.consensus import label_views
from scanmend.app.project.project import Project
from scanmend.inference.label_values import ARTEFACT


def remove_artefacts(scan: Scan, artefacts: np.ndarray) -> Scan:
    """Return `scan` without the points where the H x W mask `artefacts` equals `ARTEFACT`."""
    return replace(scan, depth=scan.depth * (artefacts != ARTEFACT))


def filter_views(
    project: Project, views: Mapping[Item, Scan], mask_source: str, model_name: str | None = None
) -> list[Scan]:
    """Remove the artefacts from each of `views`.

    `mask_source` is "none", "model" or "labels". With "labels", a view without current artefact labels is masked by
    multi-view consistency.
    """
    scans = list(views.values())
    if mask_source == "none":
        return scans
    if mask_source == "model":
        model = select_model(project, ARTEFACTS.name, model_name)
        return [remove_artefacts(scan, model.predict(scan).values) for scan in scans]
    masks = [project.labels(item, scan).get(ARTEFACTS.name) for item, scan in views.items()]
    if any(mask is None for mask in masks):
        if len(views) < 2:
            raise ScanmendError(
                f"{next(iter(views)).name} has no current artefact labels. Label it, or filter with the model."
            )
        masks = [
            multiview_mask if mask is None else mask
            for mask, multiview_mask in zip(masks, label_views(scans), strict=True)
        ]
    return [remove_artefacts(scan, mask) for scan, mask in zip(scans, masks, strict=True) if mask is not None]
