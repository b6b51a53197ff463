import h5py
import numpy as np
from distinct_scans import create_distinct_depth
from label_samples import create_complex_parts
from scenes import OUTLIER, create_blocks_depth, create_mask, write_labels, write_png


def test_export_records_subsets(cli, labelled_directory, tmp_path):
    write_png(labelled_directory / "b.png", create_distinct_depth(1))
    write_labels(labelled_directory, "b", artefacts=create_mask(OUTLIER))
    cli("export", labelled_directory, "--format", "hdf5", "--validation", 0.5, "--out", tmp_path / "out")
    with h5py.File(tmp_path / "out/training-set.h5") as file:
        assert sorted(group.attrs["subset"] for group in file.values()) == ["train", "val"]
        np.testing.assert_array_equal(file["000000/parts"], create_complex_parts())
        np.testing.assert_allclose(file["000000/depth"], create_blocks_depth() / 1000, rtol=1e-6)
