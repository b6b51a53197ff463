import numpy as np
from scenes import create_block_ids, create_blocks_scan


def test_import_matches_shuffled_points(source_directory, import_parts):
    scan = create_blocks_scan()
    rows = np.column_stack([scan.points[scan.valid], create_block_ids()[scan.valid]]).astype("<f4")
    fields = "".join(f"property float {name}\n" for name in ("x", "y", "z", "scalar_label"))
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(rows)}\n{fields}end_header\n"
    (source_directory / "a.ply").write_bytes(header.encode() + np.random.default_rng(0).permutation(rows).tobytes())
    assert np.array_equal(import_parts()[0], create_block_ids())


def write_cloud(path, **fields):
    scan = create_blocks_scan()
    rows = np.column_stack([scan.points[scan.valid], *(values[scan.valid] for values in fields.values())])
    np.savetxt(path, rows, delimiter=",", header=",".join(["x", "y", "z", *fields]), comments="")


def test_import_takes_instances_from_object_field(source_directory, import_parts):
    write_cloud(
        source_directory / "a.csv", label=3 * (create_block_ids() > 0), object=create_block_ids().astype(int) - 1
    )
    ids, metadata = import_parts()
    np.testing.assert_array_equal(ids, create_block_ids())
    assert metadata.classes == {1: "class 3", 2: "class 3"}


def test_import_skips_cloud_with_zero_labels(cli, scan_directory, source_directory):
    write_cloud(source_directory / "a.csv", label=0 * create_block_ids())
    assert "label field is 0" in cli("import", scan_directory, source_directory, status=1).err
