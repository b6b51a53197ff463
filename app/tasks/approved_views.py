"""Select the views of a scene that labels are propagated from."""

from collections.abc import Mapping

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.scan import Scan
from scanmend.app.io.items import Item
from scanmend.app.project.project import Project
from scanmend.app.tasks.base import Layer


def read_approved_layers(project: Project, views: Mapping[Item, Scan], layer_name: str) -> dict[Item, Layer]:
    """Return the approved layers `layer_name` of `views`. Layers that were themselves propagated come last."""
    layers = {}
    for item, scan in views.items():
        labels = project.labels(item, scan)
        metadata = labels.metadata.get(layer_name)
        if metadata and metadata.status == "approved":
            layers[item] = labels.values[layer_name], metadata
    if not layers:
        raise ScanmendError(f"Approve the {layer_name} in one view of {next(iter(views)).path.parent} first.")
    return dict(sorted(layers.items(), key=lambda entry: entry[1][1].origin == "multi-view"))
