"""The versions of layers that conflict with the current ones, after a merge or a concurrent save."""

from dataclasses import dataclass

import numpy as np

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.labels import Labels
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.layer_types import find_layer_type
from scanmend.app.io.items import Item
from scanmend.app.project.label_record import LabelRecord
from scanmend.app.project.layer_version import LayerVersion
from scanmend.app.project.project_notes import ProjectNotes


@dataclass(frozen=True)
class Conflict:
    """Another version of `layer`, which was made independently of the current one."""

    layer: str
    id: str
    metadata: LayerMetadata
    is_deletion: bool = False
    """Whether the other version deletes the layer. It then reads as an empty draft."""


class ProjectConflicts(ProjectNotes):
    """Lists, reads and resolves conflicts."""

    def list_conflicts(self, item: Item) -> list[Conflict]:
        """Return the unresolved conflicts of `item`."""
        return list(_map_conflicts(self._storage.index.find_record(item)).values())

    def read_conflict(self, item: Item, conflict: Conflict) -> tuple[np.ndarray, LayerMetadata]:
        """Return the values and metadata of the other version in `conflict`."""
        record = self._storage.index.find_record(item)
        version = _get_version(record, item, conflict)
        values = version.read_arrays()[0]
        if values is None:
            assert record
            current_values, layer_type = (
                record.versions[conflict.layer].read_arrays()[0],
                find_layer_type(conflict.layer),
            )
            shape = record.shape if current_values is None else current_values.shape
            values = np.zeros(shape, layer_type.dtype if layer_type else np.uint16)
        layer = conflict.layer
        labels = self.migrate_cloud_labels(
            item, Labels(values.shape, values={layer: values}, metadata={layer: conflict.metadata})
        )
        return labels.values[layer], labels.metadata[layer]

    def resolve_conflict(self, item: Item, conflict: Conflict) -> None:
        """Make the saved layer supersede the other version in `conflict`, and delete that version."""
        self._follow_renames()
        with self._storage.write_record(self._storage.rebase_item(item)) as (writer, _):
            version = _get_version(writer.record, item, conflict)
            assert writer.record
            writer.supersede_versions(writer.record.versions[conflict.layer], [version])
            writer.delete_superseded_files()


def _map_conflicts(record: LabelRecord | None) -> dict[LayerVersion, Conflict]:
    return {
        version: Conflict(layer, version.ancestry[-1], version.metadata or LayerMetadata("drawn"), not version.metadata)
        for layer, heads in (record.heads if record else {}).items()
        for version in heads[1:]
    }


def _get_version(record: LabelRecord | None, item: Item, conflict: Conflict) -> LayerVersion:
    for version, candidate in _map_conflicts(record).items():
        if (candidate.layer, candidate.id) == (conflict.layer, conflict.id):
            return version
    raise ScanmendError(f"The conflict in the {conflict.layer} of {item.name} is already resolved.", path=item.path)
