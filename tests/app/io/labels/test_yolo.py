import numpy as np
import pytest
import yaml
from label_samples import create_complex_parts, import_exported_labels


def test_export_keeps_holes_and_reports_joined_components(cli, labelled_directory, tmp_path):
    assert "thin lines" in cli("export", labelled_directory, "--format", "yolo", "--out", tmp_path / "out").out
    assert yaml.safe_load((tmp_path / "out/data.yaml").read_bytes())["names"] == {0: "=ring", 1: "split: 螺丝"}
    restored = import_exported_labels(cli, tmp_path)
    np.testing.assert_array_equal(restored.get("parts") == 1, create_complex_parts() == 1)
    assert restored.metadata["parts"].classes[2] == "split: 螺丝"


def test_export_boxes_round_trip(cli, labelled_directory, tmp_path):
    cli("export", labelled_directory, "--format", "yolo", "--boxes", "--out", tmp_path / "out")
    first = np.loadtxt(tmp_path / "out/labels/train/a.txt")[0]
    np.testing.assert_allclose(first, [0, 40 / 161, 50 / 121, 40 / 161, 40 / 121], atol=1e-6)
    assert import_exported_labels(cli, tmp_path).metadata["parts"].boxes[1] == (20, 30, 40, 40)


def test_import_ignores_keypoints(source_directory, import_parts):
    (source_directory / "data.yaml").write_text(yaml.safe_dump({"nc": 1, "kpt_shape": [1, 2]}))
    (source_directory / "labels").mkdir()
    (source_directory / "labels/a.txt").write_text("0 0.5 0.5 0.2 0.4 0.55 0.45\n")
    ids, metadata = import_parts()
    assert not ids.any() and metadata.boxes[1] == pytest.approx((64, 36, 32, 48), abs=1)


def test_import_rejects_nested_yaml_aliases(cli, scan_directory, tmp_path):
    levels = [f"l{n + 1}: &l{n + 1} [{', '.join([f'*l{n}'] * 10)}]" for n in range(7)]
    (tmp_path / "data.yaml").write_text("\n".join(["l0: &l0 [x]", *levels, "names: *l7"]))
    assert "aliases expand" in cli("import", scan_directory, tmp_path / "data.yaml", status=1).err


@pytest.mark.parametrize("text", ["Captured on Monday\n", "200.5 0 80\n0 200.5 60\n0 0 1\n", "0.1 0.2 0.9\n"])
def test_import_skips_text_sidecar(cli, scan_directory, source_directory, text):
    (source_directory / "a.txt").write_text(text)
    assert "a.txt was not imported" in cli("import", scan_directory, source_directory, status=1).err


def test_import_rejects_invalid_first_row(cli, scan_directory, source_directory):
    (source_directory / "a.txt").write_text("bolt 0.5 0.5 0.2 0.2\n0 0.2 0.2 0.1 0.1\n")
    assert "line 1 begins with 'bolt'" in cli("import", scan_directory, source_directory, status=1).err
