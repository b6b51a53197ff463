import numpy as np
import pytest
from scenes import LEFT, RIGHT, SHAPE, create_block_ids, create_blocks_scan, create_mask

from scanmend.app.core.labels import Labels
from scanmend.app.core.prediction import InstancePrediction
from scanmend.app.tasks.parts.editor import PartEditor


@pytest.fixture
def editor():
    prediction = InstancePrediction(create_block_ids(), 0.1, {1: "nut", 2: "bolt"}, {1: 0.9, 2: 0.4})
    return PartEditor(Labels(SHAPE), "parts", prediction, scan=create_blocks_scan())


def select_window(window):
    return np.flatnonzero(create_mask(window))


def test_paint_pixels_with_protect_preserves_other_parts(editor):
    editor.paint_pixels(select_window(np.s_[60, :]), 1, protect=True)
    assert (editor.values[RIGHT] == 2).all()
    assert editor.values[60, 70] == 1


def test_include_fragments_adds_only_thin_remainder(editor):
    """The region leaves one column of the left part on one side, and ten columns on the other."""
    region = editor.include_fragments(select_window(np.s_[30:70, 21:50]))
    np.testing.assert_array_equal(np.sort(region), select_window(np.s_[30:70, 20:50]))


@pytest.mark.parametrize(("remaining_area", "expected_ids"), [(8, [2]), (9, [1, 2])])
def test_remove_empty_parts_by_remaining_area(editor, remaining_area, expected_ids):
    editor.accept_all()
    editor.labels.commit_step()
    editor.erase_pixels(select_window(LEFT)[remaining_area:])
    editor.remove_empty_parts()
    assert sorted(editor.metadata.classes) == np.unique(editor.values)[1:].tolist() == expected_ids


def test_accept_prediction_assigns_unused_id(editor):
    editor.accept_prediction(select_window(RIGHT))
    editor.accept_prediction(select_window(LEFT))
    assert (editor.values[RIGHT] == 1).all() and (editor.values[LEFT] == 2).all()
    assert editor.metadata.classes == {1: "bolt", 2: "nut"}


def test_limit_leaked_region_retains_only_clicked_part(editor):
    seed, floor = select_window(LEFT)[0], select_window(np.s_[:, :80])
    np.testing.assert_array_equal(editor.limit_leaked_region(floor, seed), select_window(LEFT))
    slightly_larger = select_window(np.s_[25:75, 15:65])
    np.testing.assert_array_equal(editor.limit_leaked_region(slightly_larger, seed), slightly_larger)
    np.testing.assert_array_equal(editor.limit_leaked_region(floor, 0), floor)
