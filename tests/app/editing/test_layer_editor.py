import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scenes import LEFT, OUTLIER, SHAPE, create_block_ids, create_blocks_scan, create_mask

from scanmend.app.core.labels import Labels
from scanmend.app.core.prediction import InstancePrediction, MaskPrediction
from scanmend.app.editing.mask_editor import MaskEditor
from scanmend.app.editing.selection import select_stroke
from scanmend.app.project.label_record import read_record
from scanmend.app.project.label_store import LabelStore
from scanmend.app.project.record_writer import add_labels
from scanmend.app.tasks.parts.editor import PartEditor

SCAN = create_blocks_scan()
PREDICTIONS = {
    "artefacts": MaskPrediction(create_mask(OUTLIER, value=1, dtype=np.float32), 0.5),
    "parts": InstancePrediction(create_block_ids(), 0.1, {1: "nut", 2: "bolt"}, {1: 0.9, 2: 0.4}),
}
POSITIONS = st.tuples(st.floats(-20, 180), st.floats(-20, 140)).map(np.array)
REGIONS = st.builds(select_stroke, st.just(SHAPE), POSITIONS, POSITIONS, st.integers(1, 60))
PART_IDS = st.integers(1, 4)
BOXES = st.tuples(*[st.integers(-10, 100)] * 2, *[st.integers(1, 80)] * 2)
ACTIONS = st.one_of(
    st.tuples(st.just("artefacts"), st.just("paint_pixels"), REGIONS, st.sampled_from([0, 128, 255])),
    st.tuples(st.just("parts"), st.just("paint_pixels"), REGIONS, st.sampled_from([0, 1, 3, 300, 65535])),
    st.tuples(st.just("parts"), st.sampled_from(["delete_parts", "merge_parts"]), st.sets(PART_IDS, min_size=1)),
    st.tuples(st.just("parts"), st.just("split_part"), st.lists(POSITIONS, min_size=1, max_size=4).map(np.array)),
    st.tuples(st.just("parts"), st.just("set_box"), PART_IDS, BOXES),
    st.tuples(st.sampled_from(list(PREDICTIONS)), st.just("accept_prediction"), REGIONS),
    st.tuples(st.sampled_from(list(PREDICTIONS)), st.sampled_from(["accept_all", "clear_layer", "undo", "redo"])),
)


def snapshot_layers(labels):
    return {layer: (metadata, labels.values[layer].tobytes()) for layer, metadata in labels.metadata.items()}


def create_mask_editor(labels):
    return MaskEditor(labels, "artefacts", PREDICTIONS["artefacts"], editable_mask=SCAN.valid)


@given(st.lists(ACTIONS, max_size=12))
def test_edits_undo_and_redo_after_reopening(tmp_path_factory, actions):
    labels = Labels(SHAPE)
    for layer, method_name, *arguments in actions:
        part_editor = PartEditor(labels, "parts", PREDICTIONS["parts"], scan=SCAN)
        editor = part_editor if layer == "parts" else create_mask_editor(labels)
        getattr(labels if method_name in ("undo", "redo") else editor, method_name)(*arguments)
        part_editor.remove_empty_parts()
        labels.commit_step()
    store = LabelStore.from_directory(tmp_path_factory.mktemp("store"))
    add_labels(store, "a", labels)
    reopened, expected, step_count = (
        read_record(store, "a").read_labels(),
        snapshot_layers(labels),
        len(labels.undo_stack),
    )
    assert snapshot_layers(reopened) == expected
    while reopened.undo():
        pass
    assert snapshot_layers(reopened) == {}
    assert not any(values.any() for values in reopened.values.values())
    for _ in range(step_count):
        reopened.redo()
    assert snapshot_layers(reopened) == expected


def test_first_edit_copies_prediction_in_same_undo_step():
    labels = Labels(SHAPE)
    create_mask_editor(labels).paint_pixels(np.flatnonzero(create_mask(LEFT)), 255)
    labels.commit_step()
    np.testing.assert_array_equal(labels.get("artefacts"), create_mask(OUTLIER, LEFT))
    labels.undo()
    assert labels.get("artefacts") is None
