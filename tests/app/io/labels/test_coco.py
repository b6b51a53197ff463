import json

import numpy as np
import pytest
from label_samples import CLASSES, create_complex_parts, import_exported_labels
from pycocotools.coco import COCO
from scenes import LEFT, SHAPE, create_mask, load_stored_labels, read_png


def make_square(left, top, size):
    return [left, top, left + size, top, left + size, top + size, left, top + size]


def test_export_is_readable_by_pycocotools(cli, labelled_directory, tmp_path):
    assert (
        "artefacts layer was left out"
        in cli("export", labelled_directory, "--format", "coco", "--out", tmp_path / "out").out
    )
    coco = COCO(tmp_path / "out/annotations.json")
    for annotation, part_id in zip(coco.anns.values(), CLASSES, strict=True):
        np.testing.assert_array_equal(coco.annToMask(annotation), create_complex_parts() == part_id)
        assert (annotation["iscrowd"], coco.cats[annotation["category_id"]]["name"]) == (0, CLASSES[part_id])
    assert read_png(tmp_path / "out" / coco.imgs[1]["file_name"]).shape == (*SHAPE, 3)
    restored = import_exported_labels(cli, tmp_path)
    np.testing.assert_array_equal(restored.get("parts"), create_complex_parts())
    assert restored.metadata["parts"].classes == CLASSES


def test_import_fills_polygons(cli, scan_directory, tmp_path):
    content = {
        "images": [{"id": 9, "file_name": "some\\where\\b.jpg", "width": 161, "height": 121}],
        "categories": [{"id": 4, "name": "nut"}],
        "annotations": [{"image_id": 9, "category_id": 4, "segmentation": [[20, 30, 60, 30, 60, 70, 20, 70]]}],
    }
    (tmp_path / "instances.json").write_text(json.dumps(content))
    cli("import", scan_directory, tmp_path / "instances.json")
    np.testing.assert_array_equal(load_stored_labels(scan_directory, "b").get("parts"), create_mask(LEFT, value=1))


@pytest.mark.parametrize("name", ["a.png", "a_png.rf.5f3a9c0d1e2b4a6c8d7e9f0a1b2c3d4e.jpg", "9f2c41ab-a.png"])
def test_import_handles_overlaps_crowds_and_upload_names(source_directory, import_parts, name):
    shapes = [(make_square(30, 30, 10), 0), (make_square(20, 20, 40), 0), (make_square(100, 20, 30), 1)]
    content = {
        "images": [{"id": 7, "file_name": name, "width": "161", "height": "121"}],
        "categories": [{"id": 1, "name": "clip"}],
        "annotations": [
            {"id": n, "image_id": 7, "category_id": 1, "segmentation": [polygon], "iscrowd": crowd}
            for n, (polygon, crowd) in enumerate(shapes, 1)
        ],
    }
    (source_directory / "coco.json").write_text(json.dumps(content))
    ids, metadata = import_parts()
    assert (ids[35, 35], ids[50, 50], len(metadata.classes)) == (1, 2, 2)
    assert ids[30, 110] >= 65534
