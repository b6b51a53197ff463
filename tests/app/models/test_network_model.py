import shutil
from pathlib import Path

import numpy as np
import pytest
from scenes import OUTLIER, create_blocks_scan, create_mask

from scanmend import ScanmendError, load_model
from scanmend.resources import MODELS


@pytest.mark.parametrize("name", ["card.json", "weights.safetensors"])
def test_load_model_names_truncated_file(tmp_path, name):
    directory = shutil.copytree(MODELS / "artefacts", tmp_path / "model")
    (directory / name).write_bytes((directory / name).read_bytes()[:100])
    with pytest.raises(ScanmendError, match=name):
        load_model(directory)


def test_load_model_reads_format_1():
    model = load_model(Path(__file__).parents[2] / "fixtures" / "model-1")
    np.testing.assert_array_equal(model.predict(create_blocks_scan()).values, create_mask(OUTLIER))
