import json
import shutil
from pathlib import Path

import pytest
from directory_contents import list_visible_files, read_files, read_visible_files

from scanmend import Project, ScanmendError
from scanmend.app.io.manifest import list_exported_files, read_manifest

BASELINE = "--task", "artefacts", "--model", "components"


@pytest.fixture
def version_1(tmp_path):
    """A project of two scans, with output directories that have manifests of version 1."""
    return shutil.copytree(Path(__file__).parents[2] / "fixtures/outputs-1", tmp_path / "outputs")


def test_exported_files_reads_version_1(version_1):
    assert list_exported_files(version_1 / "png") == {"a.artefacts.png", "b.artefacts.png"}
    assert [item.name for item in Project(version_1).all_items] == ["scans/a.png", "scans/b.png"]


def test_export_replaces_version_1_dataset(cli, version_1):
    for name in ("yolo", "fresh"):
        cli("export", version_1 / "scans", "--format", "yolo", "--out", version_1 / name)
    assert read_files(version_1 / "yolo") == read_files(version_1 / "fresh")


@pytest.mark.parametrize(("name", "export_format"), [("yolo", "coco"), ("png", "ply"), ("png", "png")])
def test_export_keeps_version_1_files(cli, version_1, name, export_format):
    expected = read_visible_files(version_1 / name)
    cli("export", version_1 / "scans", "--format", export_format, "--out", version_1 / name)
    assert list_visible_files(version_1 / name) >= expected.keys()
    assert list_exported_files(version_1 / name) == list_visible_files(version_1 / name)


def test_predict_and_evaluate_overwrite_version_1_files(cli, version_1):
    expected = read_visible_files(version_1 / "predictions")
    cli("predict", version_1 / "scans", *BASELINE, "--threshold", 1, "--out", version_1 / "predictions")
    actual = read_visible_files(version_1 / "predictions")
    assert {name for name in expected if actual[name] != expected[name]} == {"a.artefacts.png", "b.artefacts.png"}
    cli("evaluate", version_1 / "scans", *BASELINE, "--csv", version_1 / "report/scores.csv")


def test_manifest_contains_no_source_path(cli, version_1):
    cli("export", version_1 / "scans", "--format", "png", "--out", version_1 / "fresh")
    [manifest_path] = (version_1 / "fresh/.scanmend-written").iterdir()
    assert "scans" not in manifest_path.read_text()


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ({"version": 1, "files": {"../user.h5": ["0"]}}, "outside the output directory"),
        ({"version": 2, "entries": [{"files": {"/user.h5": "0"}}]}, "outside the output directory"),
        ({"version": 2, "entries": [{"files": {}, "item": {"path": "0"}}]}, "Cannot read"),
        ({"version": 2, "entries": [3]}, "Cannot read"),
        ({"version": 2}, "not an output manifest"),
        ({"version": 3}, "has version 3"),
    ],
)
def test_read_manifest_rejects_invalid_content(tmp_path, content, expected):
    (tmp_path / "manifest.json").write_text(json.dumps(content))
    with pytest.raises(ScanmendError, match=expected):
        read_manifest(tmp_path / "manifest.json")
