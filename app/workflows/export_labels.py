"""Export a project's labels."""

from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from scanmend.app.core.counts import format_count
from scanmend.app.core.errors import ScanmendError, wrap_read_errors
from scanmend.app.core.image_set import ImageSet
from scanmend.app.core.labels import Labels
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.layer_types import (
    ARTEFACTS,
    PARTS,
    VOXELS,
    MaskLayerType,
    find_layer_type,
)
from scanmend.app.core.mesh_cleanup import DEFAULT_MESH_OPTIONS, MeshOptions
from scanmend.app.core.parts import DEFAULT_CLASS
from scanmend.app.core.point_cloud import PointCloud
from scanmend.app.io.image_sets import exports as image_set_exports
from scanmend.app.io.items import Item, get_item_noun
from scanmend.app.io.labels.entries import CloudEntry, ExportContext, ExportEntry, select_object_layer
from scanmend.app.io.manifest import ItemIdentity, ManifestEntry, hash_text, identify_item
from scanmend.app.io.output_transaction import OutputTransaction
from scanmend.app.project.project import Project
from scanmend.app.project.splits import assign_splits
from scanmend.app.utils.atomic_write import encode_json
from scanmend.app.utils.batch_report import BatchReport, SkipReason
from scanmend.app.utils.parallel import JobResult, parallel_map, try_read
from scanmend.app.utils.progress import ProgressCallback, ignore_progress
from scanmend.app.workflows.export_formats import list_formats
from scanmend.app.workflows.outputs import list_source_files

_CLOUD_FORMATS = ("ply", "pcd")
"""The formats in which `Export.clean` selects other files."""


def _get_primary_layer(layer: str) -> str:
    """Return the layer whose request and review status apply to `layer`: its parent, or else itself."""
    layer_type = find_layer_type(layer)
    return layer_type.parent_name or layer if layer_type else layer


@dataclass(frozen=True)
class Export:
    """The options of `scanmend export`."""

    format: str
    directory: Path
    layers: Sequence[str] | None = None
    """The layers to export. None selects all."""
    approved_only: bool = False
    validation: float = 0
    """The fraction of the items that form the validation set."""
    clean: bool = False
    preview: bool = False
    boxes: bool = False
    smooth: bool = False
    omit_invalid: bool = False
    """Whether clouds leave out their missing points, and so their grid."""
    mesh_options: MeshOptions = DEFAULT_MESH_OPTIONS
    """The processing of the meshes of voxel grids."""

    def __post_init__(self) -> None:
        """Accept a `str` for `directory`, and a single name for `layers`, from untyped callers."""
        object.__setattr__(self, "directory", Path(self.directory))
        if isinstance(self.layers, str):
            object.__setattr__(self, "layers", [self.layers])

    def requests_layer(self, layer: str) -> bool:
        """Return whether `layers` selects `layer`, or the layer that it is exported with."""
        return self.layers is None or layer in self.layers or _get_primary_layer(layer) in self.layers

    def accepts_status(self, metadata: LayerMetadata) -> bool:
        """Return whether a layer with `metadata` has a review status that this export includes."""
        return metadata.status == "approved" or (metadata.status in ("draft", "submitted") and not self.approved_only)


def export(
    project: Project,
    job: Export,
    items: Sequence[Item] | None = None,
    progress_callback: ProgressCallback = ignore_progress,
) -> BatchReport:
    """Export `items`, or all of `project`, in place of their earlier export in the same format.

    If this raises, `job.directory` is unchanged.
    """
    if job.format not in list_formats():
        raise ScanmendError(f"There is no format {job.format!r}. Choose from {', '.join(list_formats())}.")
    return _ExportRun(project, job, items).execute(progress_callback)


def encode_snapshot_name(project: Project) -> bytes:
    """Return the JSON file with which an export names the snapshot that `project` presents."""
    return encode_json({"version": 1, "project": project.directory.name, "snapshot": project.snapshot_name})


class _ExportRun:
    """One export: it selects the items and layers, stages their files and commits them."""

    def __init__(self, project: Project, job: Export, items: Sequence[Item] | None) -> None:
        self._project = project
        self._job = job
        self._format = export_format = list_formats(project)[job.format]
        writes_both = export_format.write_scan and export_format.write_image_set
        project.require_items(None if writes_both else PARTS.name if export_format.write_scan else VOXELS.name)
        self._covers_directory = items is None and project.sources == [project.directory]
        self._items = [
            item
            for item in (project.all_items if items is None else items)
            if (export_format.write_image_set if item.is_image_set else export_format.write_scan)
        ]
        self._report = BatchReport("Exported", get_item_noun(self._items))
        self._report.notes += project.describe_missing_items()
        self._project_hash = hash_text(project.directory.resolve())
        self._is_split = False
        self._requested_contents = set[str]()
        """The `ManifestEntry.contents` that this export writes for each item that has them."""

    def execute(self, progress_callback: ProgressCallback) -> BatchReport:
        job = self._job
        metadata_by_item = self._read_current_metadata()
        scans = {item: metadata for item, metadata in metadata_by_item.items() if not item.is_image_set}
        image_sets = {item: metadata for item, metadata in metadata_by_item.items() if item.is_image_set}
        transaction = OutputTransaction(
            job.directory.absolute(), list_source_files(self._project), f"export.{job.format}"
        )
        with transaction, ExitStack() as generators:

            def report_progress[Step](steps: Iterable[Step], total: int, /) -> Iterator[Step]:
                if isinstance(steps, Generator):
                    generators.callback(steps.close)  # Its threads must stop before the staged files are deleted.
                for step in progress_callback(steps, total):
                    transaction.raise_if_failed()
                    yield step

            output = ExportContext(
                transaction,
                clean=job.clean,
                preview=job.preview,
                boxes=job.boxes,
                smooth=job.smooth,
                omit_invalid=job.omit_invalid,
                snapshot_name=self._project.snapshot_name,
            )
            self._export_scans(scans, output, report_progress)
            self._export_image_sets(image_sets, output, report_progress)
            self._report.notes += output.notes
            self._commit_output(transaction)
        return self._report

    def _read_current_metadata(self) -> dict[Item, dict[str, LayerMetadata]]:
        """Return the metadata of each item's layers, without those that are outdated."""
        project, metadata_by_item = self._project, {}

        def read_status(item: Item) -> tuple[dict[str, LayerMetadata], Labels]:
            with wrap_read_errors(item.path):
                item.path.stat()  # A deleted item would otherwise pass for an unlabelled one.
            return project.read_stored_metadata(item), project.read_label_status(item)

        outcomes = parallel_map(read_status, self._items)
        for item, (metadata, status) in self._report.collect_results(outcomes, count=False):
            metadata_by_item[item] = {
                layer: metadata[layer] for layer in metadata if layer not in status.outdated_layers
            }
            self._report.notes += [
                f"Left out: {status.describe_outdated(layer, item.name)}"
                for layer in status.outdated_layers
                if self._job.accepts_status(metadata[layer])
            ]
        return metadata_by_item

    def _export_scans(
        self,
        metadata_by_item: dict[Item, dict[str, LayerMetadata]],
        output: ExportContext,
        progress_callback: ProgressCallback,
    ) -> None:
        project, job, export_format = self._project, self._job, self._format
        storable_layers = export_format.list_scan_layers()
        # A format for one layer exports that layer, whichever was requested.
        requested_layers = {
            layer for layer in storable_layers if len(storable_layers) == 1 or job.requests_layer(layer)
        }
        present_layers = self._list_accepted_layers(metadata_by_item)
        required_layer = ARTEFACTS.name if job.clean else None
        object_layer = (
            select_object_layer(requested_layers & present_layers) if export_format.stores_instances else None
        )
        if object_layer:
            requested_layers, required_layer = {object_layer.name}, None
        self._note_omitted_layers(present_layers - requested_layers, storable_layers)
        layers_by_item, class_names = {}, set[str]()
        for item, metadata in metadata_by_item.items():
            layers = [layer for layer in metadata if layer in requested_layers and job.accepts_status(metadata[layer])]
            layers_by_item[item] = layers
            class_names.update(name for layer in layers for name in metadata[layer].classes.values())
        items = [item for item, layers in layers_by_item.items() if layers and required_layer in (None, *layers)]
        self._skip_unlabelled(len(layers_by_item) - len(items))
        if isinstance(object_layer, MaskLayerType):
            output.classes = [object_layer.class_name]
        else:
            output.classes = list(dict.fromkeys([*project.class_colours, *sorted(class_names)])) or [DEFAULT_CLASS]
        prefix = "cleaned " * (job.clean and job.format in _CLOUD_FORMATS)
        self._requested_contents.update(prefix + layer for layer in requested_layers)
        subsets = self._assign_subsets(items, progress_callback)
        indices = {item: index for index, item in enumerate(items)}

        def export_scan(item: Item) -> Any:
            scan = project.read(item)
            labels = project.labels(item, scan)
            layer_names = [layer for layer in layers_by_item[item] if layer in labels.metadata]
            layers = {layer: (labels.values[layer], labels.metadata[layer]) for layer in layer_names}
            contents = [prefix + layer for layer in layers]
            if isinstance(scan, PointCloud):
                if export_format.write_cloud is None:
                    return SkipReason.NO_GRID
                stem = f"{subsets[item]}/{item.stem}" if subsets[item] else item.stem
                return export_format.write_cloud(
                    CloudEntry(item, scan, layers, stem), self._bind_output(output, item, contents)
                )
            entry = ExportEntry(item, scan, layers, index=indices[item], subset=subsets[item])
            assert export_format.write_scan
            return export_format.write_scan(entry, self._bind_output(output, item, contents))

        if items:
            results = self._collect_exported(progress_callback(parallel_map(export_scan, items), len(items)))
            # An index without any scan would replace the earlier export with an empty one.
            if first_results := list(islice(results, 1)):
                export_format.write_index(chain(first_results, results), output)

    def _collect_exported(self, job_results: Iterable[JobResult[Item, Any]]) -> Iterator[Any]:
        """Yield the result of each exported scan, and report the clouds that the format cannot store."""
        for item, result in self._report.collect_results(job_results, count=False):
            if result is SkipReason.NO_GRID:
                self._report.record_skipped(result, 1)
                self._report.notes.append(f"{self._job.format} stores images, so export {item.name} as ply or pcd.")
            else:
                self._report.completed_count += 1
                yield result

    def _export_image_sets(
        self,
        metadata_by_item: dict[Item, dict[str, LayerMetadata]],
        output: ExportContext,
        progress_callback: ProgressCallback,
    ) -> None:
        project, job, layer = self._project, self._job, self._format.image_set_layer
        contents = [layer] if layer and job.requests_layer(layer) else []
        if layer:
            primary_layer = _get_primary_layer(layer)
            present_layers = self._list_accepted_layers(metadata_by_item)
            self._note_omitted_layers({name for name in present_layers if _get_primary_layer(name) != primary_layer})
        self._requested_contents.update(contents)
        items = [
            item
            for item, metadata in metadata_by_item.items()
            if layer is None
            or (contents and layer in metadata and job.accepts_status(metadata.get(primary_layer, metadata[layer])))
        ]
        self._skip_unlabelled(len(metadata_by_item) - len(items))
        subsets = self._assign_subsets(items, progress_callback)

        def export_image_set(item: Item) -> None:
            loaded = project.load_item(item)
            image_set, labels = loaded.data, loaded.labels
            assert isinstance(image_set, ImageSet)
            layers = {layer: (labels.values[layer], labels.metadata[layer])} if layer else {}
            stem = f"{subsets[item]}/{item.stem}" if subsets[item] else item.stem
            entry = image_set_exports.ImageSetEntry(
                stem, image_set, layers, len(project.image_sets) == 1, job.mesh_options
            )
            assert self._format.write_image_set
            self._format.write_image_set(entry, self._bind_output(output, item, contents))

        if items:
            self._report.count_results(progress_callback(parallel_map(export_image_set, items), len(items)))

    def _list_accepted_layers(self, metadata_by_item: dict[Item, dict[str, LayerMetadata]]) -> set[str]:
        """Return the layers that at least one item has with an accepted review status."""
        return {
            layer
            for layers in metadata_by_item.values()
            for layer, metadata in layers.items()
            if self._job.accepts_status(metadata)
        }

    def _note_omitted_layers(self, layers: Iterable[str], storable_layers: Collection[str] = ()) -> None:
        """Report those of `layers` that were requested. The format could store one of `storable_layers` alone."""
        for layer in sorted(filter(self._job.requests_layer, layers)):
            if find_layer_type(layer) is None:
                reason = "its layer type is not registered"
            elif layer in storable_layers:
                reason = f"{self._job.format} stores one layer. Export it alone to include it"
            else:
                reason = f"{self._job.format} cannot store it"
            self._report.notes.append(f"The {layer} layer was left out: {reason}.")

    def _skip_unlabelled(self, item_count: int) -> None:
        self._report.record_skipped(
            SkipReason.NO_APPROVED_LABELS if self._job.approved_only else SkipReason.NO_LABELS, item_count
        )

    def _assign_subsets(self, items: Sequence[Item], progress_callback: ProgressCallback) -> dict[Item, str]:
        """Return "train", "val" or "test" for each of `items`, or an empty string if the export is not split.

        It is split if a validation fraction is requested, or if any of `items` is pinned to validation or test.
        """
        splits = assign_splits(self._project, items, self._job.validation, progress_callback)
        if items and self._job.validation and "validation" not in splits.values():
            raise ScanmendError(
                f"A validation set takes at least two scenes, and the labelled items to export ({len(items)}) show "
                "one, or are all pinned to other splits. Label another scene, or export without a validation set."
            )
        if set(splits.values()) <= {"train"}:
            return dict.fromkeys(items, "")
        self._is_split = True
        return {item: "val" if split == "validation" else split for item, split in splits.items()}

    def _identify_item(self, item: Item) -> ItemIdentity:
        return identify_item(item.key, item.stem, self._project.get_fingerprint(item).hash, self._project_hash)

    def _bind_output(self, output: ExportContext, item: Item, contents: Iterable[str]) -> ExportContext:
        return replace(output, transaction=output.transaction.bind_item(self._identify_item(item), contents))

    def _create_superseded_predicate(self) -> Callable[[ManifestEntry], bool]:
        """Match the earlier entries of this export's items, even of those that are now skipped or deleted."""
        # Both sets are slow to compute for a large project, and most exports need neither.
        get_path_hashes = cache(lambda: {hash_text(item.key.resolve()) for item in self._items})
        get_content_hashes = cache(
            lambda: {identity.content for item in self._items if (identity := try_read(self._identify_item, item))}
        )

        def is_superseded(entry: ManifestEntry) -> bool:
            if entry.item is None:
                return True
            return self._requested_contents.issuperset(entry.contents) and (
                (self._covers_directory and entry.item.project == self._project_hash)
                or entry.item.path in get_path_hashes()
                or entry.item.content in get_content_hashes()
            )

        return is_superseded

    def _commit_output(self, transaction: OutputTransaction) -> None:
        report = self._report
        if report.errors and (transaction.has_earlier_output or not report.completed_count):
            # The earlier export may contain the only intact copy of an item that failed.
            report.completed_count, report.notes = 0, []
            if transaction.has_earlier_output:
                report.notes.append(
                    f"Nothing was written, so the earlier export in {self._job.directory} is unchanged."
                )
            return
        if not transaction.has_staged_files:
            skip_reasons = [f"Skipped {count} with {reason}." for reason, count in report.skipped.items()]
            raise ScanmendError(" ".join(["There is nothing to export.", *skip_reasons, *report.notes]))
        if self._project.snapshot_name:
            transaction.write_file(f"snapshot.{self._job.format}.json", encode_snapshot_name(self._project))
            report.notes.append(f"The labels are those of the snapshot {self._project.snapshot_name}.")
        removed_count = transaction.commit(self._create_superseded_predicate(), is_split=self._is_split)
        if removed_count:
            report.notes.append(f"Removed {format_count(removed_count, 'file')} of the earlier export.")
