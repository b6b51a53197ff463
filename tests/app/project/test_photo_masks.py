"""Each mask of an image set stays with its image."""

import numpy as np
import pytest
from scenes import write_png

from scanmend import Project
from scanmend.app.core.layer_metadata import LayerMetadata


@pytest.fixture
def image_set(tmp_path):
    """Three images, each with a drawn mask of 10, 20 and 30 rows."""
    directory = tmp_path / "p"
    for index in range(3):
        write_png(directory / f"thing/{index}.png", np.full((40, 50, 3), 60 + index, np.uint8))
    with Project(directory) as project:
        item = project.image_sets[0]
        images = project.read_set(item)
        masks = [np.broadcast_to((np.arange(40)[:, None] < rows) * np.uint8(255), (40, 50)) for rows in (10, 20, 30)]
        project.replace_layers(
            item, {"foreground": (images.assemble_mosaic(masks), LayerMetadata("drawn", tiles=images.tiles))}
        )
    return directory


def count_mask_rows(directory):
    project = Project(directory)
    images = project.read_set(project.image_sets[0])
    return {
        photo.path.stem: np.count_nonzero(images.get_mask(index)) // 50 for index, photo in enumerate(images.photos)
    }


def test_masks_follow_renamed_images_and_directory(image_set):
    (image_set / "thing/0.png").rename(image_set / "thing/9.png")
    (image_set / "thing").rename(image_set / "other")
    assert count_mask_rows(image_set) == {"1": 20, "2": 30, "9": 10}
    project = Project(image_set)
    assert project.list_outdated_layers(project.image_sets[0]) == []


def test_mask_returns_with_restored_image(image_set, tmp_path):
    (image_set / "thing/1.png").rename(tmp_path / "out.png")
    with Project(image_set) as project:
        item = project.image_sets[0]
        assert project.list_outdated_layers(item) == []
        project.update_metadata(item, "foreground", status="approved")
    assert count_mask_rows(image_set) == {"0": 10, "2": 30}
    (tmp_path / "out.png").rename(image_set / "thing/5.png")
    assert count_mask_rows(image_set) == {"0": 10, "2": 30, "5": 20}


def test_masks_are_unused_after_image_edit_until_approved(image_set):
    write_png(image_set / "thing/1.png", np.full((40, 50, 3), 99, np.uint8))
    project = Project(image_set)
    assert project.list_outdated_layers(project.image_sets[0]) == ["foreground"]
    assert count_mask_rows(image_set)["1"] != 20
    assert any("not used" in note for note in project.read_set(project.image_sets[0]).assumed)
    with project:
        project.update_metadata(project.image_sets[0], "foreground", status="approved")
    assert count_mask_rows(image_set)["1"] == 20
