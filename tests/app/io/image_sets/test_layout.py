import numpy as np
from objects import (
    create_ground_truth_grid,
    write_image_set,
)
from scenes import create_blocks_depth, write_png

from scanmend import Project


def test_list_items_omits_colour_images_of_scans(tmp_path):
    for name in ("one/a.png", "two/depth/a.png"):
        write_png(tmp_path / name, create_blocks_depth())
    for name in ("one/a.jpg.png", "one/images/a.png", "two/images/a.png", "two/rgb/a.png", "truth/a.artefacts.png"):
        write_png(tmp_path / name, np.zeros((4, 4), np.uint8))
    np.save(write_image_set(tmp_path / "three") / "model.npy", create_ground_truth_grid())
    project = Project(tmp_path)
    assert [item.name for item in project] == ["one/a.png", "two/depth/a.png"]
    assert [item.name for item in project.image_sets] == ["three"]
