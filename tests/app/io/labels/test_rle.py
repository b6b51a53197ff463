import numpy as np
import pytest
from label_samples import AREA, create_coco_json
from pycocotools import mask
from scenes import SHAPE, load_stored_labels

from scanmend.app.io.labels.rle import decode_rle


@pytest.mark.parametrize("fraction", [0, 0.001, 0.5, 0.999, 1])
def test_decode_rle_inverts_pycocotools(fraction):
    image = np.asfortranarray(np.random.default_rng(0).random(SHAPE) < fraction, np.uint8)
    np.testing.assert_array_equal(np.sort(decode_rle(mask.encode(image)["counts"], SHAPE)), np.flatnonzero(image))


@pytest.mark.parametrize("counts", [[10, 20], [10, AREA], [-5, AREA + 5], [], ":d0", "o" * 99, "é", None])
def test_import_rejects_invalid_runs(cli, scan_directory, tmp_path, counts):
    (tmp_path / "coco.json").write_text(create_coco_json(counts))
    assert "a mask's run" in cli("import", scan_directory, tmp_path / "coco.json", status=1).err
    assert not load_stored_labels(scan_directory, "a").metadata
