"""An edit withdraws an approval, and a layer is current only while its recorded inputs are unchanged."""

from dataclasses import replace

import numpy as np
import pytest

from scanmend import ScanmendError
from scanmend.app.core.fingerprint import Fingerprint
from scanmend.app.core.labels import MAX_UNDO_STEPS, Labels, get_ground_truth
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.layer_types import ARTEFACTS
from scanmend.app.editing.layer_editor import EMPTY_INDICES, LayerEditor
from scanmend.app.editing.mask_editor import MaskEditor

FINGERPRINTS = {"calibration": "c1", "mesh:nut": "n1", "mesh:bolt": "b1"}


@pytest.fixture
def labels():
    labels = Labels((2, 3), Fingerprint("source"), fingerprints=FINGERPRINTS)
    for layer in ("artefacts", "poses"):
        classes = {1: "nut"} if layer == "poses" else {}
        labels.set_pixels(layer, np.array([0]), 1, LayerMetadata("imported", "approved", classes=classes))
        labels.commit_step()
    return labels


def test_edit_makes_approved_layer_a_draft_until_undone(labels):
    MaskEditor(labels, "artefacts", editable_mask=np.ones((2, 3), bool)).paint_pixels(np.array([4]), 255)
    assert (labels.metadata["artefacts"].status, labels.metadata["poses"].status) == ("draft", "approved")
    labels.undo()
    assert labels.metadata["artefacts"].status == "approved"
    labels.redo()
    assert labels.metadata["artefacts"].status == "draft"


@pytest.mark.parametrize(
    "changes", [{"classes": {1: "bolt"}}, {"boxes": {2: (0, 0, 1, 1)}}, {"attributes": {1: {"pose": [2]}}}]
)
def test_change_of_instances_makes_draft(labels, changes):
    labels.set_pixels("poses", EMPTY_INDICES, 0, replace(labels.metadata["poses"], **changes))
    assert labels.metadata["poses"].status == "draft"


def test_change_without_effect_keeps_approval(labels):
    labels.set_pixels("poses", np.array([0]), 1, labels.metadata["poses"])
    assert not labels.commit_step()
    assert labels.metadata["poses"].status == "approved"


def test_change_with_metadata_from_before_edit_does_not_restore_approval(labels):
    approved_metadata = labels.metadata["poses"]
    labels.set_pixels("poses", np.array([1]), 1, approved_metadata)
    labels.set_pixels("poses", EMPTY_INDICES, 0, approved_metadata)
    assert labels.metadata["poses"].status == "draft"


@pytest.mark.parametrize(
    ("changed_key", "expected"), [("mesh:nut", ["poses"]), ("calibration", ["poses"]), ("mesh:bolt", [])]
)
def test_outdated_after_input_changes(labels, changed_key, expected):
    labels.fingerprints = FINGERPRINTS | {changed_key: "changed"}
    assert labels.outdated_layers == expected


def test_only_approval_renews_fingerprints(labels):
    labels.fingerprints = FINGERPRINTS | {"mesh:nut": "n2"}
    labels.set_pixels("poses", np.array([1]), 2, replace(labels.metadata["poses"], classes={1: "nut", 2: "bolt"}))
    assert labels.metadata["poses"].dependencies == FINGERPRINTS
    labels.commit_step()
    LayerEditor(labels, "poses").set_review_status("approved")
    assert (labels.outdated_layers, labels.metadata["poses"].status) == ([], "approved")
    labels.undo()
    assert labels.outdated_layers == ["poses"]


def test_select_current_withholds_outdated_layer(labels):
    labels.fingerprints = FINGERPRINTS | {"mesh:nut": "n2"}
    current = labels.select_current()
    assert (list(current.metadata), list(current.values), current.outdated_layers) == (
        ["artefacts"],
        ["artefacts"],
        ["poses"],
    )
    assert current.undo().layer == "artefacts"
    with pytest.raises(ScanmendError, match=r"a\.png.*poses.*the mesh nut"):
        current.require_current("poses", "a.png")


def test_commit_step_clears_redo_stack(labels):
    labels.undo()
    labels.set_pixels("artefacts", np.array([5]), 255, labels.metadata["artefacts"])
    labels.commit_step()
    assert labels.redo() is None
    assert labels.get("poses") is None


def test_commit_step_drops_oldest_steps_over_limit(labels):
    for index in range(MAX_UNDO_STEPS + 1):
        labels.set_pixels("poses", np.array([1]), index + 2, labels.metadata["poses"])
        labels.commit_step()
    assert len([*iter(labels.undo, None)]) == MAX_UNDO_STEPS
    assert labels.get("poses")[0, 1] == 2


def test_create_snapshot_is_unaffected_by_later_edit(labels):
    snapshot = labels.create_snapshot()
    labels.set_pixels("artefacts", np.array([5]), 255, labels.metadata["artefacts"])
    assert (snapshot.get("artefacts")[1, 2], snapshot.metadata["artefacts"].status) == (0, "approved")


def test_get_ground_truth_marks_box_without_mask_unknown():
    labels = Labels((2, 3))
    labels.set_pixels("parts", np.array([0]), 1, LayerMetadata("drawn", boxes={2: (0, 0, 2, 1)}))
    assert get_ground_truth(labels, "parts").tolist() == [[1, 65535, 0], [0, 0, 0]]
    assert labels.get("parts")[0, 1] == 0


def test_check_fields_rejects_field_of_other_layer_type():
    with pytest.raises(ValueError, match=r"artefacts.*'tiles'"):
        LayerMetadata("drawn", tiles={"0.png": (0, 0, 1, 1)}).check_fields(ARTEFACTS)


@pytest.mark.parametrize(("pixel_count", "second_indices"), [(10, [4, 3]), (10, [3, 2]), (1000, [3, 2])])
def test_commit_step_merges_disjoint_and_overlapping_edits(pixel_count, second_indices):
    labels, metadata = Labels((pixel_count,)), LayerMetadata("drawn")
    expected = np.zeros(pixel_count, np.uint8)
    for indices, value in (([1, 2], 255), (second_indices, 128)):
        labels.set_pixels("artefacts", np.array(indices), value, metadata)
        expected[indices] = value
    labels.undo()
    assert not labels.values["artefacts"].any()
    labels.redo()
    assert np.array_equal(labels.values["artefacts"], expected)


def test_commit_step_merges_small_edits_into_large_one():
    labels, metadata = Labels((1000,)), LayerMetadata("drawn")
    labels.set_pixels("parts", np.arange(100, 900), 1, metadata)
    labels.set_pixels("parts", np.array([950, 899, 5, 100]), 2, metadata)
    labels.set_pixels("parts", np.array([950, 500]), 3, metadata)
    expected = labels.values["parts"].copy()
    labels.commit_step()
    assert len(labels.undo().indices) == 802 and not labels.values["parts"].any()
    labels.redo()
    np.testing.assert_array_equal(labels.values["parts"], expected)
