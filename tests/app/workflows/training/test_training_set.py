import numpy as np
from scenes import OUTLIER, create_block_ids, create_mask, write_labels

from scanmend import Project
from scanmend.app.tasks.scan_examples import create_labelled_example
from scanmend.app.tasks.training_config import ExampleContext
from scanmend.app.workflows.training.training_set import list_approved_items, snapshot_labels


def test_snapshot_labels_ignores_later_edits(scan_directory, tmp_path):
    write_labels(scan_directory, "a", artefacts=create_mask(OUTLIER))
    [sample], _ = snapshot_labels(list_approved_items([Project(scan_directory)], "artefacts"), tmp_path / "run")
    write_labels(scan_directory, "a", artefacts=create_mask())
    np.testing.assert_array_equal(sample.load_sample()[1].get("artefacts"), create_mask(OUTLIER))


def test_samples_exclude_draft_layers_and_unmasked_boxes(scan_directory):
    write_labels(scan_directory, "a", status="draft", artefacts=create_mask(OUTLIER))
    write_labels(scan_directory, "a", parts=create_block_ids(), boxes={3: (0, 0, 4, 4)})
    assert list_approved_items([Project(scan_directory)], "artefacts") == []
    example = create_labelled_example(
        *list_approved_items([Project(scan_directory)], "parts")[0].load_sample(), ExampleContext(["part"], None)
    )
    assert example.artefacts is None
    assert (example.parts[:4, :4] == 65535).all()
