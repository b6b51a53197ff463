import numpy as np
from objects import IMAGE_SIZE, create_ground_truth_grid, write_binvox, write_image_set
from scenes import write_png

from scanmend import Project


def list_layers(directory):
    project = Project(directory)
    return {item.name: list(project.read_metadata(item)) for item in project.image_sets}


def test_import_rejects_files_of_unopened_set(tmp_path, cli):
    for name in ("chair", "table"):
        write_image_set(tmp_path / "sets" / name)
    write_png(tmp_path / "source/table/0.foreground.png", np.full(IMAGE_SIZE[::-1], 255, np.uint8))
    write_binvox(tmp_path / "source/table.binvox", create_ground_truth_grid())
    assert "Nothing in" in cli("import", tmp_path / "sets/chair", tmp_path / "source", status=1).err
    cli("import", tmp_path / "sets", tmp_path / "source")
    assert {name: sorted(layers) for name, layers in list_layers(tmp_path / "sets").items()} == {
        "chair": [],
        "table": ["foreground", "voxels"],
    }


def test_import_pairs_single_grid_with_single_set(tmp_path, cli):
    directory = write_image_set(tmp_path / "chair")
    (tmp_path / "source").mkdir()
    write_binvox(tmp_path / "source/final.binvox", create_ground_truth_grid())
    cli("import", directory, tmp_path / "source")
    assert list_layers(directory) == {"chair": ["voxels"]}
