"""Edit the labels of all views of a scene through their merged cloud."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from scanmend.app.core.edit import Edit
from scanmend.app.core.labels import MAX_UNDO_STEPS, Labels
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.layer_types import get_layer_type, list_image_layer_types
from scanmend.app.core.merged_cloud import MergedCloud
from scanmend.app.core.parts import compute_instance_mask
from scanmend.app.core.prediction import Prediction
from scanmend.app.editing.layer_editor import EMPTY_INDICES, LayerEditor


class _ViewEditor(LayerEditor):
    def assign_pixels(self, pixels: np.ndarray, values: np.ndarray | int, metadata: LayerMetadata) -> None:
        self._apply_change(pixels, values, metadata)


class MergedLabels(Labels):
    """The labels of `cloud`, which forward every edit to `view_labels`. Only those are stored.

    Each layer is always present, as a draft. In a mask layer, a view without labels shows its prediction, which its
    first edit adopts. In an instance layer, an id means the same instance in every view.
    """

    def __init__(self, cloud: MergedCloud, view_labels: Sequence[Labels]) -> None:
        super().__init__(cloud.shape)
        self.cloud = cloud
        self.view_labels = [*view_labels]
        self.lock_view: Callable[[int], bool] = lambda _: True
        """Called with a view's index before its first change in an undo step. False leaves that view unchanged."""
        self.changed_views: list[int] = []
        """The indices of the views that the last `commit_step`, `undo` or `redo` changed."""
        self._predictions: dict[str, tuple[Prediction, str]] = {}
        self._lock_results: dict[int, bool] = {}
        self._view_edits: dict[Edit, dict[int, Edit]] = {}
        """For each undo step, the undo step of each view that it changed."""
        for layer_type in list_image_layer_types():
            self.values[layer_type.name] = np.zeros(cloud.shape, layer_type.dtype)
            self.metadata[layer_type.name] = self._merge_metadata(layer_type.name)
            for view_index in self.list_labelled_views(layer_type.name):
                self.values[layer_type.name][cloud.get_span(view_index)] = self._read_view(layer_type.name, view_index)

    def list_labelled_views(self, layer: str) -> list[int]:
        """Return the indices of the views that have labels in `layer`."""
        return [view_index for view_index, labels in enumerate(self.view_labels) if layer in labels.metadata]

    def set_prediction(self, layer: str, prediction: Prediction | None, model_id: str) -> Edit | None:
        """Show `prediction` in the views without labels. Return the change to draw, which is no undo step."""
        if prediction is self._predictions.get(layer, (None,))[0]:
            return None
        if prediction is None:
            del self._predictions[layer]
        else:
            self._predictions[layer] = prediction, model_id
        unlabelled_views = set(range(len(self.view_labels))).difference(self.list_labelled_views(layer))
        return self._synchronise_views(layer, sorted(unlabelled_views))

    def replace_view(self, view_index: int, labels: Labels) -> list[Edit]:
        """Adopt `labels` that another process saved for a view, and return the change to draw in each layer."""
        self.view_labels[view_index] = labels
        self._drop_expired_steps()
        self.redo_stack = []
        return [self._synchronise_views(layer, [view_index]) for layer in self.values]

    def set_pixels(
        self,
        layer: str,
        indices: np.ndarray,
        values: np.ndarray | int,
        metadata: LayerMetadata | None,
        *,
        keep_approval: bool = False,
    ) -> Edit:
        """Paint the views that contain `indices`, or apply to all views a change of the layer as a whole."""
        if self._open_step and self._open_step[0].layer != layer:
            self.commit_step()
        # Editors state their intent in `metadata`: only a change of status leaves its origin and instances as they are.
        if (
            metadata
            and metadata.origin != "prediction"
            and (len(indices) or metadata.origin == "drawn" or not metadata.has_same_instances(self.metadata[layer]))
        ):
            edit = self._paint_views(layer, indices, values, metadata)
        else:
            view_indices = [
                view_index
                for view_index in range(len(self.view_labels))
                if self._change_layer(layer, view_index, metadata)
            ]
            edit = self._synchronise_views(layer, view_indices)
        self._open_step.append(edit)
        return edit

    def commit_step(self) -> bool:
        step, self._open_step, self._lock_results = self._open_step, [], {}
        if not step:
            return False
        if get_layer_type(step[0].layer).has_instances:
            for labels in self.view_labels:
                _remove_erased_instances(labels, step[0].layer)
        view_edits = {
            view_index: labels.undo_stack[-1]
            for view_index, labels in enumerate(self.view_labels)
            if labels.commit_step()
        }
        self.changed_views = [*view_edits]
        if not view_edits:
            return False
        marker = replace(step[0], indices=EMPTY_INDICES, old_values=EMPTY_INDICES, new_values=EMPTY_INDICES)
        self._view_edits[marker] = view_edits
        self.undo_stack, self.redo_stack = [*self.undo_stack[1 - MAX_UNDO_STEPS :], marker], []
        self._drop_expired_steps()
        return True

    def undo(self) -> Edit | None:
        return self._move_step(self.undo_stack, self.redo_stack, Labels.undo)

    def redo(self) -> Edit | None:
        return self._move_step(self.redo_stack, self.undo_stack, Labels.redo)

    def _drop_expired_steps(self) -> None:
        """Remove the undo steps up to the newest one that a view no longer has in its history."""
        for position, marker in reversed([*enumerate(self.undo_stack, 1)]):
            if any(edit not in self.view_labels[index].undo_stack for index, edit in self._view_edits[marker].items()):
                del self.undo_stack[:position]
                break
        self._view_edits = {marker: self._view_edits[marker] for marker in self.undo_stack}

    def _move_step(self, source: list[Edit], target: list[Edit], apply: Callable[[Labels], object]) -> Edit | None:
        """Undo or redo the newest step of `source` in all of its views, or in none if one cannot be locked."""
        assert not self.has_open_step
        if not source or not all(map(self.lock_view, self._view_edits[source[-1]])):
            return None
        target.append(marker := source.pop())
        self.changed_views = [*self._view_edits[marker]]
        for view_index in self.changed_views:
            apply(self.view_labels[view_index])
        return self._synchronise_views(marker.layer, self.changed_views)

    def _try_lock(self, view_index: int) -> bool:
        if view_index not in self._lock_results:
            self._lock_results[view_index] = self.lock_view(view_index)
        return self._lock_results[view_index]

    def _paint_views(self, layer: str, indices: np.ndarray, values: np.ndarray | int, metadata: LayerMetadata) -> Edit:
        """Assign `values` to `indices`, and forward the differences of `metadata`, in the views that can be locked."""
        old_metadata, merged_values = self.metadata[layer], self.values[layer]
        old_values = merged_values[indices]
        new_values = np.broadcast_to(np.asarray(values, old_values.dtype), old_values.shape)
        is_changed = old_values != new_values
        indices, old_values, new_values = indices[is_changed], old_values[is_changed], new_values[is_changed]
        changed_ids = _find_changed_instances(old_metadata, metadata)
        positions_by_view = {
            view_index: EMPTY_INDICES
            for view_index in self.list_labelled_views(layer)
            if changed_ids & self.view_labels[view_index].metadata[layer].classes.keys()
        } | dict(self.cloud.group_by_view(indices))
        is_applied = np.zeros(len(indices), bool)
        for view_index, positions in positions_by_view.items():
            if self._try_lock(view_index):
                pixels = self.cloud.pixel_indices[indices[positions]]
                self._paint_view(layer, view_index, pixels, new_values[positions], metadata, changed_ids)
                is_applied[positions] = True
        indices, old_values, new_values = indices[is_applied], old_values[is_applied], new_values[is_applied]
        return self._apply_edit(Edit(layer, indices, old_values, new_values, old_metadata, self._merge_metadata(layer)))

    def _paint_view(
        self,
        layer: str,
        view_index: int,
        pixels: np.ndarray,
        values: np.ndarray,
        metadata: LayerMetadata,
        changed_ids: set[int],
    ) -> None:
        """Assign `values` to the `pixels` of one view, and give it the entries of `metadata` for its instances."""
        labels, has_instances = self.view_labels[view_index], get_layer_type(layer).has_instances
        if layer not in labels.metadata and not has_instances:
            self._accept_prediction(layer, view_index)
        editor = _ViewEditor(labels, layer)
        view_metadata = editor.metadata
        if has_instances:
            painted_ids = set(np.unique(values).tolist())
            ids = (changed_ids & view_metadata.classes.keys()) | (painted_ids - view_metadata.classes.keys())
            if removed_ids := ids - metadata.classes.keys() - painted_ids:
                # A deleted or merged part can also cover pixels without depth, which the cloud does not contain.
                holes = compute_instance_mask(editor.values, removed_ids) & ~self.cloud.views[view_index].valid
                editor.assign_pixels(np.flatnonzero(holes), 0, view_metadata)
            boxes = {key: box for key, box in view_metadata.boxes.items() if key not in painted_ids}
            view_metadata = replace(view_metadata, boxes=boxes).remove_instances(removed_ids)
            view_metadata = _copy_instances(metadata, view_metadata, ids)
        editor.assign_pixels(pixels, values, view_metadata)

    def _change_layer(self, layer: str, view_index: int, metadata: LayerMetadata | None) -> bool:
        """Clear a view's `layer`, replace it by the prediction, or set its status. Return whether that applied."""
        labels = self.view_labels[view_index]
        is_accepting = metadata is not None and metadata.origin == "prediction"
        shows_prediction = layer in self._predictions and not get_layer_type(layer).has_instances
        is_reviewed = metadata is not None and metadata.status != "draft" and shows_prediction
        if not ((layer in labels.metadata or is_accepting or is_reviewed) and self._try_lock(view_index)):
            return False
        if is_accepting or layer not in labels.metadata:
            self._accept_prediction(layer, view_index)
        if metadata is None:
            labels.clear_layer(layer)
        elif not is_accepting:
            LayerEditor(labels, layer).set_review_status(metadata.status)
        return True

    def _accept_prediction(self, layer: str, view_index: int) -> None:
        if layer in self._predictions:
            prediction, model_id = self._predictions[layer]
            values = self.cloud.scatter_values(view_index, prediction.values)
            absent_ids = prediction.metadata.classes.keys() - set(np.flatnonzero(np.bincount(values.ravel())).tolist())
            metadata = replace(prediction.metadata.remove_instances(absent_ids), model=model_id)
            self.view_labels[view_index].assign_layer(layer, values, metadata)

    def _read_view(self, layer: str, view_index: int) -> np.ndarray | int:
        """Return the values to show at the points of the view `view_index`."""
        if (image := self.view_labels[view_index].get(layer)) is not None:
            return self.cloud.gather_values(view_index, image)
        if layer in self._predictions and not get_layer_type(layer).has_instances:
            return self._predictions[layer][0].values[self.cloud.get_span(view_index)]
        return 0

    def _synchronise_views(self, layer: str, view_indices: Iterable[int]) -> Edit:
        """Read `layer` again from the views `view_indices`, and return the resulting change."""
        merged_values, changed_indices, old_values = self.values[layer], [EMPTY_INDICES], []
        for view_index in view_indices:
            span, view_values = self.cloud.get_span(view_index), self._read_view(layer, view_index)
            changed_indices.append(np.flatnonzero(merged_values[span] != view_values) + span.start)
            old_values.append(merged_values[changed_indices[-1]])
            merged_values[span] = view_values
        indices, old_metadata = np.concatenate(changed_indices), self.metadata[layer]
        self.metadata[layer] = self._merge_metadata(layer)
        all_old_values = np.concatenate([merged_values[:0], *old_values])
        return Edit(layer, indices, all_old_values, merged_values[indices], old_metadata, self.metadata[layer])

    def _merge_metadata(self, layer: str) -> LayerMetadata:
        """Return the instances of all views. Where views disagree about an id, the first one prevails."""
        merged = LayerMetadata("multi-view")
        for view_index in reversed(self.list_labelled_views(layer)):
            metadata = self.view_labels[view_index].metadata[layer]
            merged = _copy_instances(metadata, merged, metadata.classes.keys())
        return merged


def _remove_erased_instances(labels: Labels, layer: str) -> None:
    """Remove from a view's metadata the instances of which its open undo step has left no pixel."""
    if labels.has_open_step and (metadata := labels.metadata.get(layer)):
        overwritten_ids = (labels.overwritten_values & metadata.classes.keys()) - metadata.boxes.keys()
        if erased_ids := {key for key in overwritten_ids if key not in labels.values[layer]}:
            labels.set_pixels(layer, EMPTY_INDICES, 0, metadata.remove_instances(erased_ids))


def _find_changed_instances(old: LayerMetadata, new: LayerMetadata) -> set[int]:
    """Return the ids whose class or attributes differ between `old` and `new`."""
    return {
        instance_id
        for instance_id in old.classes.keys() | new.classes.keys()
        if old.classes.get(instance_id) != new.classes.get(instance_id)
        or old.attributes.get(instance_id) != new.attributes.get(instance_id)
    }


def _copy_instances(source: LayerMetadata, target: LayerMetadata, instance_ids: Iterable[int]) -> LayerMetadata:
    """Return `target` with the classes and attributes that `source` has for `instance_ids`."""
    ids = source.classes.keys() & set(instance_ids)
    attributes = {key: value for key, value in target.attributes.items() if key not in ids}
    return replace(
        target,
        classes={**target.classes, **{key: source.classes[key] for key in sorted(ids)}},
        attributes=attributes | {key: value for key, value in source.attributes.items() if key in ids},
    )
