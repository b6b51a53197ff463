from contextlib import suppress

import cv2
import numpy as np
import OpenEXR
import pytest
from fuzzing import count_rejected_mutations
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scan_files import DEPTH_METRES, POINTS, encode_xyz_ply, write_hdf5
from scenes import CAMERA, create_blocks_depth, create_blocks_scan, write_camera, write_png

from scanmend import ScanmendError, read_scan
from scanmend.app.core.errors import FileReadError
from scanmend.app.core.hints import Hint
from scanmend.app.io.scans.clouds import RawCloud, build_records
from scanmend.app.io.scans.pcd import encode_pcd
from scanmend.app.io.scans.ply import encode_ply


def write_exr(path, channels):
    ascii_path = path.parent.parent / "plain.exr"
    OpenEXR.File({"type": OpenEXR.scanlineimage}, channels).write(str(ascii_path))
    ascii_path.rename(path)


WRITERS = {
    "a.png": lambda path: write_png(path, create_blocks_depth()),
    "UPPER.PNG": lambda path: write_png(path, create_blocks_depth()),
    "a.pgm": lambda path: path.write_bytes(b"P5\n161 121\n65535\n" + create_blocks_depth().astype(">u2").tobytes()),
    "a.tif": lambda path: Image.fromarray(create_blocks_depth()).save(path),
    "float.tiff": lambda path: Image.fromarray(DEPTH_METRES).save(path),
    "a.npy": lambda path: np.save(path, DEPTH_METRES[..., None]),
    "millimetres.npy": lambda path: np.save(path, np.asfortranarray(create_blocks_depth(), ">f8")),
    "xyz.npy": lambda path: np.save(path, CAMERA.unproject_depth(DEPTH_METRES)),
    "a.npz": lambda path: np.savez_compressed(path, Depth=DEPTH_METRES, other=np.zeros(3)),
    "a.h5": lambda path: write_hdf5(path, **{"frame/depth": create_blocks_depth()}),
    "a.exr": lambda path: write_exr(path, {"Z": DEPTH_METRES}),
    "grey.exr": lambda path: write_exr(path, dict.fromkeys("RGB", DEPTH_METRES)),
    "depth.pfm": lambda path: path.write_bytes(b"Pf\n161 121\n-1.0\n" + DEPTH_METRES[::-1].tobytes()),
}
CORRUPTIONS = {
    "truncated": lambda content: content[: len(content) // 2],
    "text": lambda _: b"This is a letter.\n" * 30,
    "empty": lambda _: b"",
}
PCD_HEADER = b"VERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH 161\nHEIGHT 3\nPOINTS 483\nDATA binary\n"
CLOUD_FILES = {
    "a.ply": encode_xyz_ply(POINTS[:483], "obj_info num_cols 161", "obj_info num_rows 3"),
    "a.pcd": PCD_HEADER + POINTS[:483].tobytes(),
}
SMALL_POINT_MAP = create_blocks_scan().points[::12, ::12]
SMALL_CLOUD = RawCloud(
    build_records(dict(zip("xyz", SMALL_POINT_MAP.reshape(-1, 3).T, strict=True))), SMALL_POINT_MAP.shape[:2]
)
TEXT_ROWS = "".join(f"{x:.4f} {y:.4f} {z:.4f}\n" for x, y, z in SMALL_POINT_MAP.reshape(-1, 3)).encode()
PTX_HEADER = b"14\n11\n0 0 0\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n"
SMALL_FILES = {
    "a.ply": encode_ply(SMALL_CLOUD),
    "text.ply": encode_ply(SMALL_CLOUD)[: -SMALL_POINT_MAP.nbytes].replace(b"binary_little_endian", b"ascii")
    + TEXT_ROWS,
    "a.pcd": encode_pcd(SMALL_CLOUD),
    "text.pcd": encode_pcd(SMALL_CLOUD)[: -SMALL_POINT_MAP.nbytes].replace(b"binary", b"ascii") + TEXT_ROWS,
    "a.xyz": TEXT_ROWS,
    "a.csv": b"x,y,z\n" + TEXT_ROWS.replace(b" ", b","),
    "a.ptx": PTX_HEADER + TEXT_ROWS.replace(b"\n", b" 0.5\n"),
    "depth.pfm": b"Pf\n14 11\n-1.0\n" + SMALL_POINT_MAP[..., 2].tobytes(),
}
DEPTH_ARRAY_WRITERS = {
    "a.png": lambda path, depth: cv2.imwrite(path, (1000 * depth).astype(np.uint16)),
    "a.tif": cv2.imwrite,
    "a.npy": np.save,
    "a.npz": lambda path, depth: np.savez_compressed(path, depth=depth),
    "a.h5": lambda path, depth: write_hdf5(path, depth=depth),
    "a.exr": lambda path, depth: OpenEXR.File({}, {"Z": depth}).write(str(path)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_read_scan_matches_across_depth_formats(tmp_path, name):
    directory = tmp_path / "été 扫描"
    write_camera(directory)
    WRITERS[name](directory / name)
    scan = read_scan(directory / name)
    np.testing.assert_allclose(scan.depth, DEPTH_METRES, rtol=1e-6)
    np.testing.assert_allclose(scan.points[40, 30], [-50 / 200 * 0.9, -20 / 200 * 0.9, 0.9], rtol=1e-5)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_read_scan_names_corrupt_file(tmp_path, name, corruption):
    path = tmp_path / "scans" / name
    path.parent.mkdir()
    WRITERS[name](path)
    path.write_bytes(CORRUPTIONS[corruption](path.read_bytes()))
    with pytest.raises(FileReadError, match=name) as raised:
        read_scan(path)
    assert raised.value.path == path


def test_read_scan_names_scan_and_corrupt_calibration(scan_directory):
    (scan_directory / "intrinsics.json").write_text("{")
    with pytest.raises(FileReadError, match=r"a\.png: .*intrinsics\.json") as raised:
        read_scan(scan_directory / "a.png")
    assert (raised.value.path, str(raised.value).count("Cannot read")) == (scan_directory / "a.png", 1)


def test_read_scan_rejects_recording_with_hint(tmp_path):
    (tmp_path / "a.bag").write_bytes(b"#ROSBAG")
    with pytest.raises(FileReadError) as raised:
        read_scan(tmp_path / "a.bag")
    assert raised.value.hint is Hint.UNPACK_RECORDING


@pytest.mark.parametrize("name", CLOUD_FILES)
def test_read_scan_rejects_truncated_cloud(tmp_path, name):
    (tmp_path / name).write_bytes(CLOUD_FILES[name][:-5])
    with pytest.raises(FileReadError, match=f"{name}.*truncated"):
        read_scan(tmp_path / name)


@pytest.mark.parametrize("name", CLOUD_FILES)
def test_read_scan_rejects_excessive_point_count(tmp_path, name):
    (tmp_path / name).write_bytes(CLOUD_FILES[name].replace(b"483", b"9" * 11))
    with pytest.raises(FileReadError, match=f"{name}.*limit") as raised:
        read_scan(tmp_path / name)
    assert raised.value.values["point_count"] == 99_999_999_999


@given(st.sampled_from(list(CLOUD_FILES)), st.integers(0, 200), st.binary(max_size=6), st.integers(0, 6))
def test_read_scan_handles_mutated_cloud_header(tmp_path, name, offset, inserted_bytes, deleted_count):
    content = CLOUD_FILES[name]
    (tmp_path / name).write_bytes(content[:offset] + inserted_bytes + content[offset + deleted_count :])
    with suppress(ScanmendError):
        assert np.isfinite(read_scan(tmp_path / name).points).all()


@pytest.mark.parametrize("name", SMALL_FILES)
def test_read_scan_handles_mutated_file(tmp_path, name):
    path = tmp_path / name
    assert count_rejected_mutations(path, SMALL_FILES[name], lambda: read_scan(path).point_spacing)


@pytest.mark.parametrize("name", DEPTH_ARRAY_WRITERS)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_read_scan_handles_mutated_depth_image(tmp_path, name):
    path = tmp_path / name
    DEPTH_ARRAY_WRITERS[name](path, SMALL_POINT_MAP[..., 2].copy())
    assert count_rejected_mutations(path, path.read_bytes(), lambda: read_scan(path).depth_range)
