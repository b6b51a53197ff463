import pytest
from objects import create_ground_truth_grid, write_binvox, write_image_set
from scenes import OUTLIER, create_block_ids, create_mask, write_labels


@pytest.fixture
def labelled_directory(scan_directory):
    """The three block scans, with approved artefact and part labels. One class name looks like a formula."""
    for name in "abc":
        write_labels(
            scan_directory,
            name,
            artefacts=create_mask(OUTLIER),
            parts=create_block_ids(),
            classes={1: "nut", 2: "=bolt"},
        )
    return scan_directory


@pytest.fixture
def image_set_directory(tmp_path):
    """An image set named `object`, with cameras and a ground-truth voxel grid."""
    write_binvox(write_image_set(tmp_path / "object") / "model.binvox", create_ground_truth_grid())
    return tmp_path / "object"
