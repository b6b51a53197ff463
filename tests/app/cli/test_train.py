import json


def test_train_rejects_validation_path_outside_project(cli, scan_directory, tmp_path):
    result = cli(
        "train", scan_directory, "--task", "artefacts", "--out", tmp_path / "m", "--validate-on", "x.png", status=2
    )
    assert "x.png is not a scan" in result.err


def test_train_child_prints_error_as_json(cli, tmp_path):
    result = cli("train", tmp_path / "missing", "--task", "artefacts", "--out", tmp_path / "m", "--child", status=1)
    assert "missing" in json.loads(result.out)["error"]["text"]
