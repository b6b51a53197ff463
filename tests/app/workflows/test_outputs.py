import numpy as np
import pytest
from directory_contents import list_visible_files, read_files
from distinct_scans import create_distinct_depth, write_distinct_scans
from objects import write_image_set
from scenes import OUTLIER, create_mask, read_png, write_labels, write_png

from scanmend import Project, ScanmendError
from scanmend.app.workflows.outputs import ResultDirectory, list_source_files, write_file

BASELINE = "--task", "artefacts", "--model", "components"


def write_result(directory, output_directory, content, kind="parts", suffix=".txt"):
    project = Project(directory)
    with ResultDirectory(output_directory, list_source_files(project), kind).open_item_output(
        project.items[0]
    ) as output:
        output.write_file(project.items[0].stem + suffix, content)


def test_predict_accumulates_by_scan_and_task(cli, scan_directory, tmp_path):
    output_directory = tmp_path / "output"
    write_png(output_directory / "c.artefacts.png", create_mask(value=0))
    assert (
        "already exists"
        in cli("predict", scan_directory, *BASELINE, "--out", output_directory, "--preview", status=1).err
    )
    cli("predict", scan_directory / "a.png", *BASELINE, "--out", output_directory)
    cli("predict", scan_directory / "a.png", "--task", "parts", "--out", output_directory)
    expected = {"a.artefacts.png", "a.parts.png", "a.parts.json", "a.foreground.png"}
    expected |= {"b.artefacts.png", "b.artefacts.preview.png", "c.artefacts.png"}
    assert list_visible_files(output_directory) == expected
    assert not read_png(output_directory / "c.artefacts.png").any()


def test_predict_rejects_same_named_scan(cli, tmp_path):
    for index in range(2):
        write_png(tmp_path / f"day{index}/scan.png", create_distinct_depth(index))
    cli("predict", tmp_path / "day0", *BASELINE, "--out", tmp_path / "output")
    expected = read_files(tmp_path / "output")
    assert "another item" in cli("predict", tmp_path / "day1", *BASELINE, "--out", tmp_path / "output", status=1).err
    assert read_files(tmp_path / "output") == expected


def test_predict_writes_voxel_preview(cli, tmp_path):
    cli("predict", write_image_set(tmp_path / "thing"), "--task", "voxels", "--preview", "--out", tmp_path / "out")
    image = read_png(tmp_path / "out/thing.voxels.preview.png")
    assert 0.02 < (image != image[0, 0]).any(axis=2).mean() < 0.9


def test_results_follow_rewritten_or_moved_scan(tmp_path):
    write_distinct_scans(tmp_path / "scans", "a")
    write_result(tmp_path / "scans", tmp_path / "output", b"first")
    write_png(tmp_path / "scans/a.png", create_distinct_depth(1))
    write_result(tmp_path / "scans", tmp_path / "output", b"rewritten")
    write_result((tmp_path / "scans").rename(tmp_path / "moved"), tmp_path / "output", b"moved")
    assert (tmp_path / "output/a.txt").read_bytes() == b"moved"


def test_results_keep_other_kind(scan_directory, tmp_path):
    write_result(scan_directory, tmp_path / "output", b"prediction")
    write_result(scan_directory, tmp_path / "output", b"labels", kind="parts.label", suffix=".json")
    with pytest.raises(ScanmendError, match="already exists"):
        write_result(scan_directory, tmp_path / "output", b"labels", kind="parts.label")
    assert (tmp_path / "output/a.txt").read_bytes() == b"prediction"


def test_evaluate_rewrites_report_unless_modified(cli, scan_directory):
    write_labels(scan_directory, "a", artefacts=create_mask(OUTLIER))
    arguments = "evaluate", scan_directory, *BASELINE, "--csv", scan_directory / "scores.csv"
    cli(*arguments)
    cli(*arguments)
    (scan_directory / "scores.csv").write_text("name,user notes")
    assert "has been changed" in cli(*arguments, status=1).err
    assert (scan_directory / "scores.csv").read_text() == "name,user notes"


def test_write_file_keeps_output_that_was_labelled(scan_directory, tmp_path):
    path, content = tmp_path / "output/scan.png", (scan_directory / "a.png").read_bytes()
    write_file(None, path, lambda: content)
    write_labels(path.parent, "scan", artefacts=create_mask(OUTLIER))
    with pytest.raises(ScanmendError, match="has been labelled"):
        write_file(None, path, lambda: b"other content")
    np.testing.assert_array_equal(read_png(path), read_png(scan_directory / "a.png"))
