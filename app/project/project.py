"""A directory of scans and image sets, with their labels. The user's own files are never modified."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scanmend.app.core.dependencies import list_input_keys
from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.fingerprint import Fingerprint
from scanmend.app.core.hints import Hint
from scanmend.app.core.image_set import ImageSet
from scanmend.app.core.labels import Labels, SavedLayer
from scanmend.app.core.layer_metadata import LayerMetadata, ReviewStatus
from scanmend.app.core.layer_types import FOREGROUND, PARTS, VOXELS, find_layer_type, get_layer_type
from scanmend.app.core.layer_values import check_status, convert_classes, create_layer, list_instance_ids
from scanmend.app.core.parts import DEFAULT_CLASS
from scanmend.app.core.point_cloud import PointCloud, describe_shape
from scanmend.app.core.scan import Scan
from scanmend.app.core.voxel_grid import create_voxel_layer
from scanmend.app.io.image_sets.layout import find_ground_truth
from scanmend.app.io.items import Item
from scanmend.app.io.meshes.grids import read_voxel_grid
from scanmend.app.project.label_record import LabelRecord
from scanmend.app.project.photo_masks import rearrange_masks, revalidate_masks
from scanmend.app.project.project_reader import MAX_PHOTO_SIZE
from scanmend.app.project.project_snapshots import ProjectSnapshots
from scanmend.app.project.revisions import DELETED_DIGEST, compute_digest

Sample = Scan | PointCloud | ImageSet


@dataclass(frozen=True, eq=False)
class LoadedItem:
    """The data and labels of an item, from one read of its files. `labels.fingerprint` identifies that content."""

    item: Item
    data: Sample
    """The scan, the cloud, or the whole image set with its corrected masks."""
    sample: Sample
    """`data` as the input of a model: an image set has the project's `views` and `resolution`."""
    labels: Labels


class Project(ProjectSnapshots):
    """The scans and image sets in `paths`, which are files or directories. Iteration yields the scans.

    Nothing is written until labels are saved. `store` is a directory for the labels outside the data directory.
    `intrinsics` and `depth_scale` are as for `read_scan`. `views`, `resolution` and `turntable` are as for
    `ImageSet.but`. `empty` is a scan of the empty workcell, or a directory of scans of the filled one, and overrides
    every stored reference. `cad` likewise overrides every stored CAD path.

    `labels` and `read_metadata` return only current layers. Methods named `read_stored_...` include outdated ones.
    """

    def load_item(self, item: Item, *, include_outdated: bool = False) -> LoadedItem:
        """Read `item` once, with its current layers or, if `include_outdated` is set, with all of them."""
        fingerprint = self.get_fingerprint(item)
        data = self.read_uncorrected_set(item) if item.is_image_set else self.read(item)
        labels = self._resolve_inputs(item, self._read_labels(item, data), data, include_outdated=include_outdated)
        if not labels.fingerprint.is_equivalent(fingerprint):
            raise ScanmendError(f"{item.name} was being written while it was read. Open it again.", path=item.path)
        if isinstance(data, ImageSet):
            data = data.apply_label_masks(labels)
        return LoadedItem(item, data, self._select_views(data), labels)

    def read_data(self, item: Item) -> Sample:
        """Read the scan or the whole image set `item`."""
        return self.read_set(item) if item.is_image_set else self.read(item)

    def read_sample(self, item: Item) -> Sample:
        """Read `item` as the input of a model. Use `load_item` if its labels are needed too."""
        return self._select_views(self.read_data(item))

    def read_set(self, item: Item, max_size: int = MAX_PHOTO_SIZE) -> ImageSet:
        """Read an image set at up to `max_size` pixels a side, with its corrected masks unless they are outdated."""
        image_set = self.read_uncorrected_set(item, max_size)
        if FOREGROUND.name not in self.read_stored_metadata(item):
            return image_set
        return image_set.apply_label_masks(self._read_labels(item, image_set if max_size == MAX_PHOTO_SIZE else None))

    def labels(self, item: Item, scan: Sample | None = None) -> Labels:
        """Return the current layers of `item`. If `scan` is given, their shape is checked against it.

        Outdated layers are withheld, and named in `Labels.outdated_layers`.
        """
        return self._read_sample_labels(item, scan, include_outdated=False)

    def read_stored_labels(self, item: Item, scan: Sample | None = None) -> Labels:
        """Return all layers of `item`, outdated ones included, for editing and approving."""
        return self._read_sample_labels(item, scan, include_outdated=True)

    def read_metadata(self, item: Item) -> dict[str, LayerMetadata]:
        """Return the metadata of the current layers of `item`, without reading pixels."""
        outdated = self.list_outdated_layers(item)
        return {layer: entry for layer, entry in self.read_stored_metadata(item).items() if layer not in outdated}

    def list_outdated_layers(self, item: Item) -> list[str]:
        """Return the layers of `item` of which an input has changed since they were created or last approved."""
        return self.read_label_status(item).outdated_layers

    def read_stored_metadata(self, item: Item) -> dict[str, LayerMetadata]:
        """Return the metadata of all layers of `item`, outdated ones included, for listing them."""
        record = self._storage.index.find_record(item)
        if record:
            record.require_intact()
        metadata = dict(record.metadata) if record else {}
        if _find_sidecar_voxels(item, record):
            metadata[VOXELS.name] = LayerMetadata("imported", "approved")
        return metadata

    def read_label_status(self, item: Item) -> Labels:
        """Return the labels of `item` without pixels, for `Labels.outdated_layers` and `Labels.describe_outdated`."""
        record = self._storage.index.find_record(item)
        if record is None or (old_content := record.layout_fingerprint) is None:
            return Labels(())
        content = self.get_fingerprint(item)
        metadata = {layer: revalidate_masks(entry, old_content, content) for layer, entry in record.metadata.items()}
        keys = {key for entry in metadata.values() for key in entry.dependencies}
        fingerprints = self._fingerprint_inputs(item, record.shape, keys)
        return Labels(record.shape, content, metadata=metadata, fingerprints=fingerprints)

    def list_labelled_candidates(self) -> list[Item]:
        """Return a superset of the labelled items. This is much faster than calling `read_metadata` for each item."""
        names = self._storage.index.list_labelled_names()
        return [item for item in self.items if item.name.rpartition("/")[2] in names] + self.image_sets

    def list_orphaned_labels(self) -> list[LabelRecord]:
        """Return the orphaned records whose source was within the opened directories."""
        directories = [source.resolve() for source in self.sources if source.is_dir()]
        records = self._storage.index.list_orphaned_records()
        return [record for record in records if any(map(record.source.is_relative_to, directories))]

    def describe_missing_items(self) -> list[str]:
        """Return a message for each labelled item of the presented snapshot that no longer exists."""
        return [
            f"{record.source} is in the snapshot {self.snapshot_name}, but is missing, so it is left out."
            for record in (self.list_orphaned_labels() if self.snapshot_name else ())
        ]

    def find_record(self, item: Item) -> LabelRecord | None:
        """Return the description of the stored files of `item`, or None if it has none."""
        return self._storage.index.find_record(item)

    def has_other_layers(self, item: Item, saved_layers: Mapping[str, SavedLayer]) -> bool:
        """Return whether the stored layers of `item` differ from the `saved_layers` of labels that were read."""
        record = self.find_record(self._storage.rebase_item(item))
        versions = record.versions if record else {}
        checksums = {
            layer: saved.checksum
            for layer, saved in saved_layers.items()
            if layer in versions or (saved.checksum and saved.digest != DELETED_DIGEST)
        }
        return checksums != {layer: version.file.checksum for layer, version in versions.items()}

    def save_labels(self, item: Item, labels: Labels, *, keep_conflicts: bool = False) -> None:
        """Write each layer of `labels` that was changed since it was read, atomically.

        If another process has changed the same layer in the meantime, raise `StaleLabelsError` and write nothing. With
        `keep_conflicts`, save anyway, and retain that process's version as a `Conflict`.
        """
        if labels.withheld:
            raise ScanmendError(
                f"Saving would delete the outdated {' and '.join(labels.withheld)} labels of {item.name}. "
                "Edit the result of Project.read_stored_labels instead.",
                path=item.path,
            )
        self._follow_renames()
        self._storage.save_labels(self._storage.rebase_item(item), labels, keep_conflicts=keep_conflicts)

    def replace_layers(
        self,
        item: Item,
        layers: Mapping[str, tuple[np.ndarray, LayerMetadata]],
        *,
        overwrite: bool = False,
        data: Sample | None = None,
    ) -> list[str]:
        """Replace whole `layers`, each in one undo step. Return those that are retained as the user's own work.

        `data` is the result of `read_data`, if the caller has it. The item is then not read again.
        """
        for layer, (_, metadata) in layers.items():
            if layer_type := find_layer_type(layer):
                metadata.check_fields(layer_type)
        with self._lock_item(item):
            return self._replace_locked_layers(item, layers, overwrite=overwrite, data=data)

    def _replace_locked_layers(
        self,
        item: Item,
        layers: Mapping[str, tuple[np.ndarray, LayerMetadata]],
        *,
        overwrite: bool,
        data: Sample | None,
    ) -> list[str]:
        shape = next(iter(layers.values()))[0].shape
        if item.is_image_set:
            labels = self._read_labels(item, data)
        elif not (labels := self._read_label_file(item, data)).shape:
            labels.shape = shape
        elif labels.shape != shape:
            if not overwrite:
                raise ScanmendError(
                    f"{item.name} has changed its size since it was labelled.", path=item.path, hint=Hint.DISCARD_LABELS
                )
            labels = Labels(shape, labels.fingerprint)
            self._storage.detach_record(item, labels.fingerprint)
        retained_layers = [
            layer
            for layer, metadata in labels.metadata.items()
            if layer in layers and metadata.is_user_edited and not overwrite
        ]
        new_layers = {layer: entry for layer, entry in layers.items() if layer not in retained_layers}
        if new_layers:
            keys = _list_input_keys({layer: metadata for layer, (_, metadata) in new_layers.items()})
            labels.fingerprints = self._fingerprint_inputs(item, labels.shape, keys, data)
            for layer, (values, metadata) in new_layers.items():
                labels.assign_layer(layer, values, metadata, keep_approval=True)
                labels.commit_step()
            self.save_labels(item, labels)
        return retained_layers

    def update_metadata(self, item: Item, layer: str, **changes: Any) -> None:
        """Replace fields of the metadata of `layer` in one undo step, as in `status="approved"`."""
        with self._lock_item(item):
            labels = self.read_stored_labels(item)
            if layer not in labels.metadata:
                raise ScanmendError(f"{item.name} has no {layer} labels.", path=item.path)
            metadata = replace(labels.metadata[layer], **changes)
            if metadata.status == changes.get("status"):
                metadata = metadata.replace_status(metadata.status)
            labels.assign_layer(layer, labels.values[layer], metadata, keep_approval=True)
            labels.commit_step()
            self.save_labels(item, labels)

    def write_labels(
        self,
        item: Item,
        layer: str,
        values: ArrayLike,
        *,
        classes: Mapping[int, str] | None = None,
        status: ReviewStatus = "draft",
        overwrite: bool = False,
    ) -> None:
        """Store `values`, a mask or instance ids in the shape of the scan `item`, as `layer` in one undo step.

        `classes` names the class of each instance. A layer that was drawn or is not a draft needs `overwrite`.
        """
        if item.is_image_set:
            raise ScanmendError(f"{item.name} is an image set. Use import_labels for its labels.", path=item.path)
        scan = self.read(item)
        layers = {layer: create_layer(get_layer_type(layer), values, scan.valid, classes or {}, status)}
        if self.replace_layers(item, layers, overwrite=overwrite, data=scan):
            raise ScanmendError(
                f"{item.name} has {layer} labels that were drawn or reviewed. Give overwrite=True to replace them.",
                path=item.path,
            )

    def get_status(self, item: Item, layer: str) -> ReviewStatus | None:
        """Return the review status of `layer`, or None if it is absent or outdated."""
        metadata = self.read_metadata(item).get(get_layer_type(layer).name)
        return metadata.status if metadata else None

    def set_status(self, item: Item, layer: str, status: ReviewStatus) -> None:
        """Set the review status of `layer`."""
        check_status(status)
        self.update_metadata(item, layer, status=status)

    def get_classes(self, item: Item, layer: str = PARTS.name) -> dict[int, str]:
        """Return the class name of each instance of `layer`, by id. An absent or outdated layer has none."""
        labels = self.labels(item)
        if layer not in labels.metadata or not get_layer_type(layer).has_instances:
            return {}
        metadata = labels.metadata[layer]
        instance_ids = {*list_instance_ids(labels.values[layer]), *metadata.boxes, *metadata.classes}
        return {index: metadata.classes.get(index, DEFAULT_CLASS) for index in sorted(instance_ids)}

    def set_classes(self, item: Item, classes: Mapping[int, str], layer: str = PARTS.name) -> None:
        """Give the instances of `layer` that `classes` lists those names. An approved layer becomes a draft."""
        old_classes, classes = self.get_classes(item, layer), convert_classes(classes)
        if unknown_ids := classes.keys() - old_classes.keys():
            raise ScanmendError(f"The {layer} of {item.name} have no instance {min(unknown_ids)}.", path=item.path)
        if old_classes | classes != old_classes:
            labels = self.read_stored_labels(item)
            metadata = replace(labels.metadata[layer], classes=old_classes | classes)
            labels.assign_layer(layer, labels.values[layer], metadata)
            labels.commit_step()
            self.save_labels(item, labels)

    def _lock_item(self, item: Item) -> AbstractContextManager[object]:
        self._follow_renames()
        return self._storage.lock_record(self._storage.rebase_item(item))

    def _select_views(self, data: Sample) -> Sample:
        return data.but(views=self.views, resolution=self.resolution) if isinstance(data, ImageSet) else data

    def _read_sample_labels(self, item: Item, sample: Sample | None, *, include_outdated: bool) -> Labels:
        # A caller's image set may have fewer or smaller images than the stored masks are laid out for.
        scan = None if isinstance(sample, ImageSet) else sample
        return self._resolve_inputs(item, self._read_labels(item, scan), scan, include_outdated=include_outdated)

    def _resolve_inputs(self, item: Item, labels: Labels, data: Sample | None, *, include_outdated: bool) -> Labels:
        """Return `labels` with the present fingerprints of their inputs."""
        keys = None if include_outdated else _list_input_keys(labels.metadata)
        labels.fingerprints = self._fingerprint_inputs(item, labels.shape, keys, data)
        if not include_outdated:
            return labels.select_current()
        # Label formats 1 and 2 record no dependencies, so their layers adopt the present inputs.
        labels.metadata = {layer: labels.record_inputs(layer, entry) for layer, entry in labels.metadata.items()}
        return labels

    def _read_labels(self, item: Item, data: Sample | None) -> Labels:
        """Read all layers of `item`, and fit them to its `data`, which is read if it is needed and not given."""
        if item.is_image_set:
            return self._read_image_set_labels(item, data if isinstance(data, ImageSet) else None)
        labels = self._read_label_file(item, data)
        if not labels.shape:
            labels.shape = (data or self.read(item)).shape
        elif data is not None and labels.shape != data.shape:
            scan_size, label_size = describe_shape(data.shape), describe_shape(labels.shape)
            raise ScanmendError(
                f"{item.name} is now {scan_size}, but its labels are for {label_size}.",
                path=item.path,
            )
        return labels

    def _read_image_set_labels(self, item: Item, image_set: ImageSet | None) -> Labels:
        """Until the voxel layer of an image set is edited, its sidecar ground truth is that layer, approved."""
        labels, fingerprint = self._open_label_file(item)
        record = self.find_record(item)
        if record and record.has_legacy_file and find_ground_truth(item.path) and VOXELS.name not in record.versions:
            # The layer was deleted, which the next save must record in the current format.
            labels.saved_layers[VOXELS.name] = SavedLayer(DELETED_DIGEST, record.label_files[0].checksum)
        if truth_path := _find_sidecar_voxels(item, record):
            values, metadata = create_voxel_layer(*read_voxel_grid(truth_path), "imported", "approved")
            labels.values[VOXELS.name] = values
            labels.metadata[VOXELS.name] = replace(metadata, source_hash=fingerprint.hash)
            labels.saved_layers[VOXELS.name] = SavedLayer(compute_digest(values, metadata), "")
        rearrange_masks(labels, image_set or self.read_uncorrected_set(item), fingerprint)
        labels.fingerprint = fingerprint
        return labels

    def _read_label_file(self, item: Item, data: Sample | None) -> Labels:
        """Return the stored layers with the item's present fingerprint. Without a label file, `shape` is empty."""
        labels, fingerprint = self._open_label_file(item)
        labels.fingerprint = fingerprint
        return self.migrate_cloud_labels(item, labels, data)

    def _open_label_file(self, item: Item) -> tuple[Labels, Fingerprint]:
        """Return the labels of `item` as they were saved, and the item's present fingerprint."""
        fingerprint = self.get_fingerprint(item)
        record = self._storage.open_record(item, fingerprint)
        return record.read_labels() if record else Labels(()), fingerprint


def _find_sidecar_voxels(item: Item, record: LabelRecord | None) -> Path | None:
    """Return the ground truth file of `item`, unless its `record` has, or once had, a voxel layer."""
    has_layer = record is not None and (VOXELS.name in record.versions or record.has_legacy_file)
    return find_ground_truth(item.path) if item.is_image_set and not has_layer else None


def _list_input_keys(layers: Mapping[str, LayerMetadata]) -> set[str]:
    return {key for layer, metadata in layers.items() for key in list_input_keys(layer, metadata.classes.values())}
