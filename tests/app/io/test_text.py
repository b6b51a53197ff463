import json
import os

import h5py
import numpy as np
import pytest
from scan_files import LATIN_1_NAME, requires_byte_file_names
from scenes import create_blocks_depth, write_block_scans, write_labels

from scanmend import read_scan
from scanmend.app.io.text import parse_table


@pytest.mark.parametrize(
    "line",
    [
        "1000.5,2000,3.25,4,5",
        '"1000,5",2000,"3,25",4,5',
        "1 000,5;2 000;3,25;4;5",
        "1\N{NARROW NO-BREAK SPACE}000,5\t2\N{NO-BREAK SPACE}000\t3,25\t4\t5",
    ],
)
def test_parse_table_accepts_spreadsheet_number_formats(line):
    assert parse_table(f"{line}\n{line}\n").tolist() == [[1000.5, 2000, 3.25, 4, 5]] * 2


def test_parse_table_splits_single_line_matrix():
    assert parse_table("[525 0 320; 0 525 240; 0 0 1]").size == 9


def test_parse_table_rejects_thousands_commas():
    with pytest.raises(ValueError, match="thousands"):
        parse_table('"1,000.5","1,001.5"\n')


def test_parse_table_keeps_spaced_colour_as_three_numbers():
    assert parse_table("1\t2\t3\t0.5\t255 128 200\n").tolist() == [[1, 2, 3, 0.5, 255, 128, 200]]


def test_parse_table_joins_spaced_millions_in_depth_matrix():
    row = ";".join(["1 250 000,5"] * 20)
    assert parse_table(f"{row}\n{row}\n").tolist() == [[1_250_000.5] * 20] * 2


def test_read_text_rejects_oversized_sidecars(cli, scan_directory):
    def create_oversized_file(name):
        (scan_directory / name).touch()
        os.truncate(scan_directory / name, 32_000_001)

    create_oversized_file("a.pose.txt")
    assert "larger than 32 MB" in read_scan(scan_directory / "a.png").assumed[-1]
    create_oversized_file("intrinsics.json")
    assert "larger than 32 MB" in cli("info", scan_directory / "a.png", status=1).err


@pytest.fixture
def latin_1_directory(tmp_path):
    directory = write_block_scans(tmp_path / LATIN_1_NAME, [LATIN_1_NAME])
    write_labels(directory, LATIN_1_NAME, parts=(create_blocks_depth() == 900).astype(np.uint16))
    return directory


@requires_byte_file_names
def test_info_preserves_non_utf8_name(cli, latin_1_directory):
    name = json.loads(cli("info", latin_1_directory, "--json").out)["items"][0]["name"]
    assert os.fsencode(name) == b"pi\xe8ce.png"
    assert r"pi\udce8ce.png" in cli("info", latin_1_directory).out


@requires_byte_file_names
@pytest.mark.parametrize("export_format", ["png", "coco", "yolo", "ply", "pcd", "hdf5"])
def test_export_accepts_non_utf8_name(cli, latin_1_directory, tmp_path, export_format):
    output_directory = tmp_path / f"{LATIN_1_NAME}-out"
    output = cli("export", latin_1_directory, "--format", export_format, "--out", output_directory)
    assert "Exported 1 scan" in output.out
    if export_format == "hdf5":
        with h5py.File(output_directory / "training-set.h5") as file:
            assert [group.attrs["name"] for group in file.values()] == [r"pi\udce8ce.png"]
