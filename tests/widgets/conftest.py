import pytest
from scenes import OUTLIER, create_block_ids, create_blocks_depth, create_mask, write_camera, write_labels, write_png


@pytest.fixture
def driver(create_driver, scan_directory):
    """A window on a scan whose artefact labels are empty."""
    write_labels(scan_directory, "a", status="draft", artefacts=create_mask())
    return create_driver(scan_directory, model="components")


@pytest.fixture
def labelled_directory(tmp_path):
    """Three distinct scans, of which `a` has approved artefact and part labels."""
    directory = tmp_path / "s"
    write_camera(directory)
    for index, name in enumerate("abc"):
        write_png(directory / f"{name}.png", create_blocks_depth() + index)
    write_labels(directory, "a", artefacts=create_mask(OUTLIER), parts=create_block_ids())
    return directory
