from dataclasses import replace

import numpy as np
from scenes import CAMERA

from scanmend import Scan
from scanmend.app.core.labels import Labels
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.merged_cloud import MergedCloud
from scanmend.app.core.prediction import MaskPrediction
from scanmend.app.editing.mask_editor import MaskEditor
from scanmend.app.editing.merged_labels import MergedLabels
from scanmend.app.tasks.parts.editor import PartEditor

LAYER = "artefacts"


def create_merged_labels():
    """Return three views of 11 points, after a hole at pixel 0. The first is approved, and the others unlabelled."""
    depth = np.minimum(np.arange(12), 1).astype(np.float32).reshape(3, 4)
    scan = replace(Scan.from_depth(depth, CAMERA, depth_scale=1), pose=np.eye(4))
    views = [Labels(scan.shape) for _ in range(3)]
    views[0].assign_layer(
        LAYER,
        np.zeros(scan.shape, np.uint8),
        LayerMetadata("imported", "approved", source_hash="a"),
        keep_approval=True,
    )
    views[0].commit_step()
    merged = MergedLabels(MergedCloud.from_views([scan] * 3), views)
    return merged, views, MaskEditor(merged, LAYER, editable_mask=merged.cloud.valid)


def list_marked_pixels(views, layer=LAYER):
    return [None if view.get(layer) is None else np.flatnonzero(view.get(layer)).tolist() for view in views]


def test_paint_adopts_predictions_of_touched_views_in_one_step():
    merged, views, editor = create_merged_labels()
    merged.set_prediction(LAYER, MaskPrediction(np.float32(np.arange(33) % 11 == 10), 0.5), "model")
    assert np.flatnonzero(editor.values).tolist() == [21, 32]
    editor.paint_pixels(np.array([12, 0]), 255)
    assert merged.commit_step() and merged.changed_views == [0, 1]
    assert list_marked_pixels(views) == [[1], [2, 11], None]
    assert [(view.metadata[LAYER].status, view.metadata[LAYER].model) for view in views[:2]] == [
        ("draft", ""),
        ("draft", "model"),
    ]
    assert sorted(merged.undo().indices) == [0, 12]
    assert list_marked_pixels(views) == [[], None, None] and views[0].metadata[LAYER].status == "approved"
    merged.redo()
    editor.set_review_status("approved")
    merged.commit_step()
    assert list_marked_pixels(views) == [[1], [2, 11], [11]]
    assert {view.metadata[LAYER].status for view in views} == {"approved"}
    editor.set_review_status("draft")
    assert {view.metadata[LAYER].status for view in views} == {"draft"}
    editor.clear_layer()
    assert list_marked_pixels(views) == [None] * 3 and np.flatnonzero(editor.values).tolist() == [10, 21, 32]


def test_locked_view_is_unchanged_and_blocks_undo():
    merged, views, editor = create_merged_labels()
    merged.lock_view = lambda view_index: view_index != 1
    editor.paint_pixels(np.array([0, 11, 22]), 255)
    merged.commit_step()
    assert list_marked_pixels(views) == [[1], None, [1]] and np.flatnonzero(editor.values).tolist() == [0, 22]
    merged.lock_view = lambda view_index: view_index != 2
    assert merged.undo() is None and list_marked_pixels(views) == [[1], None, [1]]
    merged.replace_view(2, Labels(views[2].shape))
    assert not merged.undo_stack and np.flatnonzero(editor.values).tolist() == [0]


def test_part_edits_reach_each_view_that_has_the_part():
    merged, views, _ = create_merged_labels()
    editor = PartEditor(merged, "parts", scan=merged.cloud)
    editor.paint_pixels(np.array([0, 11]), 1, "cup")
    editor.paint_pixels(np.array([12, 22]), 2, "lid")
    editor.set_class([2], "cap")
    assert [view.metadata["parts"].classes for view in views] == [{1: "cup"}, {1: "cup", 2: "cap"}, {2: "cap"}]
    views[1].values["parts"].flat[0] = 2
    editor.merge_parts([1, 2])
    assert [view.metadata["parts"].classes for view in views] == [{1: "cup"}] * 3
    assert list_marked_pixels(views, "parts") == [[1], [1, 2], [1]]
    editor.erase_pixels(np.array([0]))
    merged.commit_step()
    assert [view.metadata["parts"].classes for view in views] == [{}, {1: "cup"}, {1: "cup"}]
