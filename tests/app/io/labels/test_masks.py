import json

import numpy as np
import pytest
import tifffile
from label_samples import ARTEFACTS, CLASSES, create_complex_parts, import_exported_labels
from PIL import Image
from scenes import (
    LEFT,
    OUTLIER,
    RIGHT,
    create_block_ids,
    create_blocks_depth,
    create_mask,
    load_stored_labels,
    read_png,
    write_labels,
    write_png,
)


def make_palette_image(mask):
    image = Image.fromarray(mask.astype(np.uint8), "P")
    image.putpalette([0, 0, 0, 200, 0, 0, 0, 200, 0])
    return image


def test_export_round_trip_keeps_layers_and_classes(cli, labelled_directory, tmp_path):
    write_labels(labelled_directory, "b", status="skipped", artefacts=ARTEFACTS)
    output = cli("export", labelled_directory, "--format", "png", "--out", tmp_path / "out", "--preview")
    assert "Skipped 2 with no labels" in output.out
    np.testing.assert_array_equal(read_png(tmp_path / "out/a.artefacts.png"), ARTEFACTS)
    np.testing.assert_array_equal(read_png(tmp_path / "out/a.parts.png"), create_complex_parts())
    np.testing.assert_array_equal(read_png(tmp_path / "out/a.foreground.png"), (create_complex_parts() > 0) * 255)
    assert np.ptp(read_png(tmp_path / "out/a.parts.preview.png")[32, 22].astype(int)) > 40
    ring = json.loads((tmp_path / "out/a.parts.json").read_text())[0]
    assert (ring["class"], ring["box"]) == ("=ring", [20, 30, 40, 40])
    np.testing.assert_allclose(ring["box3d"]["size"], [39 * 0.9 / 200, 39 * 0.9 / 200, 0], atol=1e-4)
    restored = import_exported_labels(cli, tmp_path)
    np.testing.assert_array_equal(restored.get("artefacts"), ARTEFACTS)
    np.testing.assert_array_equal(restored.get("parts"), create_complex_parts())
    assert restored.metadata["parts"].classes == CLASSES


@pytest.mark.parametrize(
    "make_image",
    [
        lambda mask: Image.fromarray(mask),
        lambda mask: Image.fromarray(mask.astype(np.uint8)),
        lambda mask: Image.fromarray(mask * np.uint8(255)).convert("RGB"),
        lambda mask: Image.fromarray(mask * np.uint16(65535)),
        make_palette_image,
    ],
)
def test_import_accepts_image_modes(cli, scan_directory, tmp_path, make_image):
    (tmp_path / "in").mkdir()
    make_image(create_mask(OUTLIER) > 0).save(tmp_path / "in/A.Artefacts.PNG")
    cli("import", scan_directory, tmp_path / "in", "--approve")
    np.testing.assert_array_equal(load_stored_labels(scan_directory, "a").get("artefacts"), create_mask(OUTLIER))
    assert load_stored_labels(scan_directory, "a").metadata["artefacts"].status == "approved"


def test_import_requires_task_only_for_binary_mask(cli, scan_directory, tmp_path):
    write_png(tmp_path / "in/a.png", create_mask(OUTLIER))
    make_palette_image(create_block_ids()).save(tmp_path / "in/b.png")
    assert "--task" in cli("import", scan_directory, tmp_path / "in", status=1).err
    np.testing.assert_array_equal(load_stored_labels(scan_directory, "b").get("parts"), create_block_ids())
    assert load_stored_labels(scan_directory, "a").metadata == {}


def test_import_foreground_leaves_instances_unknown(cli, scan_directory, tmp_path):
    write_png(tmp_path / "in/a.foreground.png", create_mask(LEFT, RIGHT))
    cli("import", scan_directory, tmp_path / "in", "--approve")
    cli("export", scan_directory, "--format", "png", "--out", tmp_path / "out")
    np.testing.assert_array_equal(read_png(tmp_path / "out/a.foreground.png"), create_mask(LEFT, RIGHT))
    np.testing.assert_array_equal(
        read_png(tmp_path / "out/a.parts.png"), create_mask(LEFT, RIGHT, value=65535, dtype=np.uint16)
    )
    scores = json.loads(cli("evaluate", scan_directory, "--task", "parts", "--model", "clustering", "--json").out)[
        "mean"
    ]
    assert scores == {"foreground_iou": 1}


def test_import_reads_32_bit_tiff(source_directory, import_parts):
    tifffile.imwrite(source_directory / "a.tif", create_block_ids().astype(np.int32) * 500)
    assert np.array_equal(import_parts()[0], create_block_ids() * 500)


def test_import_prefers_mask_directory_to_same_named_scan(source_directory, import_parts):
    write_png(source_directory / "a.png", create_blocks_depth())
    write_png(source_directory / "masks/a.png", create_block_ids())
    np.testing.assert_array_equal(import_parts()[0], create_block_ids())


def test_write_masks_omits_3d_boxes_without_calibration(tmp_path, cli):
    write_png(tmp_path / "scans/a.png", create_blocks_depth())
    write_labels(tmp_path / "scans", "a", parts=create_block_ids())
    cli("export", tmp_path / "scans", "--format", "png", "--out", tmp_path / "output")
    rows = json.loads((tmp_path / "output/a.parts.json").read_text())
    assert [(row["pixel_count"], row["box3d"]) for row in rows] == [(1600, None), (2000, None)]
