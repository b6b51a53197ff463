"""A file is a sidecar only if the scan that it belongs to exists."""

import pytest
from scenes import create_blocks_depth, load_stored_labels, read_png, write_camera, write_png

from scanmend import Project


@pytest.mark.parametrize(
    ("scans", "sidecars"),
    [
        (["gray/a.png", "lighting_normal.png", "small-parts.png"], []),
        (["black/a.png", "gray/a.png"], []),
        (["b.png", "labels/a.png", "models/c.png"], ["labels/b.png"]),
        (["a.png", "b_depth.png"], ["a-parts.png", "a_normal.png", "b_left_ir.png", "gray/a.png"]),
        (["depth/a.png"], ["gray/a.png", "mask_visib/a_000001.png"]),
        (["scans/a.png"], ["masks/train/a.png", "gt/a_label.png", "out/a.parts.png"]),
    ],
)
def test_list_items_omits_16_bit_sidecars(tmp_path, scans, sidecars):
    for name in scans + sidecars:
        write_png(tmp_path / name, create_blocks_depth())
    assert [item.name for item in Project(tmp_path)] == scans


def test_import_predictions_of_bop_scene(cli, tmp_path):
    scene = tmp_path / "scene"
    write_png(scene / "depth/000000.png", create_blocks_depth())
    write_camera(scene)
    cli("predict", scene, "--task", "parts", "--out", tmp_path / "out")
    cli("import", scene, tmp_path / "out")
    assert (
        load_stored_labels(scene, "depth/000000").get("parts") == read_png(tmp_path / "out/depth/000000.parts.png")
    ).all()


def test_list_items_omits_bop_results_without_header(tmp_path):
    (tmp_path / "method_lm-test.csv").write_text("2,7,5,0.9,0 -1 0 1 0 0 0 0 1,10.5 -20 700,-1\n" * 3)
    (tmp_path / "points.csv").write_text("0.1,0.2,0.9\n0.2,0.2,0.9\n")
    assert [item.name for item in Project(tmp_path)] == ["points.csv"]
