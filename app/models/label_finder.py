"""Find the labels of each item in a file or directory of any supported format."""

from functools import cached_property
from pathlib import Path

from scanmend.app.core.layer_types import find_layer_type, get_layer_type
from scanmend.app.core.point_cloud import PointCloud
from scanmend.app.core.scan import Scan
from scanmend.app.io.image_sets.importer import SetImporter
from scanmend.app.io.items import Item
from scanmend.app.io.labels.bop import create_bop_importer
from scanmend.app.io.labels.cloud_fields import CloudImporter, create_cloud_importer
from scanmend.app.io.labels.coco import create_coco_importer, read_datasets
from scanmend.app.io.labels.entries import Importer, Layers
from scanmend.app.io.labels.labelme import create_labelme_importer
from scanmend.app.io.labels.masks import create_mask_importer
from scanmend.app.io.labels.sources import LabelSource
from scanmend.app.io.labels.voc import create_voc_importer
from scanmend.app.io.labels.yolo import create_yolo_importer
from scanmend.app.project.project import Project, Sample
from scanmend.app.project.project_importer import ProjectImporter
from scanmend.app.tasks.registry import list_tasks


class LabelFinder:
    """Returns the layers that the source at `path` has for an item of `project`: all, or only `layer`."""

    def __init__(self, project: Project, path: Path, layer: str | None) -> None:
        self.source = LabelSource(path.absolute(), project.items)
        self._layer = layer
        self._project_importer = ProjectImporter(project, self.source)
        task_importers = (
            task.formats.create_importer(project, self.source) for task in list_tasks() if layer in (None, task.name)
        )
        self._task_importers = list(filter(None, task_importers))
        is_image_layer = layer is None or get_layer_type(layer).is_image_layer
        needs_common = project.items and is_image_layer and not (layer and self._task_importers)
        self._common_importers = self._create_common_importers() if needs_common else []
        self._set_importer = SetImporter(self.source, project.image_sets) if project.image_sets else None

    def __call__(self, item: Item, sample: Sample) -> Layers:
        layers = self._select_layers(self._project_importer(item))
        if self._layer and layers:
            return layers
        if isinstance(sample, PointCloud):
            return self._select_layers(self._import_cloud(item, sample)) | layers
        if not isinstance(sample, Scan):
            assert self._set_importer
            return self._set_importer(item, sample) | layers
        file_layers: Layers = next(filter(None, (importer(item, sample) for importer in self._common_importers)), {})
        for importer in self._task_importers:
            file_layers |= importer(item, sample)
        return self._select_layers(file_layers) | layers

    @cached_property
    def _cloud_importer(self) -> CloudImporter:
        return create_cloud_importer(self.source, self.source.files, self._layer)

    def _import_cloud(self, item: Item, cloud: PointCloud) -> Layers:
        if not (layers := self._cloud_importer(item, cloud)):
            self.source.add_note(
                "no grid", f"{item.name} has no pixel grid, so only a cloud file can contain its labels."
            )
        return layers

    def _select_layers(self, layers: Layers) -> Layers:
        """Select the requested layer, and the layers whose parent it is."""
        return {
            name: layer
            for name, layer in layers.items()
            if self._layer in (None, name)
            or ((layer_type := find_layer_type(name)) and layer_type.is_selected_by(self._layer))
        }

    def _create_common_importers(self) -> list[Importer]:
        """Return the importers of the formats that tasks share. For each scan, the first that has labels is used."""
        source, layer = self.source, self._layer
        bop_tables = [
            path for path in source.files if path.name == "scene_gt.json" and path.with_name("mask_visib").is_dir()
        ]
        if bop_tables:
            return [create_bop_importer(source, bop_tables, layer)]
        if voc_importer := create_voc_importer(source):
            return [voc_importer]
        coco_datasets = read_datasets(source)
        scan_paths = {item.path for item in source.items} | self._project_importer.scan_paths
        return [
            create_coco_importer(source, coco_datasets, layer),
            create_labelme_importer(source, [path for path in source.files if path not in coco_datasets], layer),
            create_yolo_importer(source, layer),
            create_mask_importer(source, (path for path in source.files if path not in scan_paths), layer),
            self._cloud_importer,
        ]
