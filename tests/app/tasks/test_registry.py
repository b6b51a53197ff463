"""A task that is registered from outside the package works in every workflow."""

import json
from dataclasses import replace

import numpy as np
import pytest
from external_task import RAISED_TASK, register_temporarily
from scenes import LEFT, OUTLIER, RIGHT, create_blocks_scan, create_mask, load_stored_labels, read_png, write_png

from scanmend import Export, Project, ScanmendError, evaluate, export, import_labels, load_model, register_task
from scanmend.app.core.layer_types import MaskLayerType
from scanmend.app.tasks.registry import get_task, list_task_names

TRUTH, EXPECTED_PREDICTION = create_mask(LEFT), create_mask(LEFT, RIGHT, OUTLIER)
EXPECTED_DICE = 2 * 1600 / (1600 + 3620)
"""The left block has 1600 pixels, the right block 2000 and the outlier 20."""


@pytest.fixture
def raised_task():
    with register_temporarily(RAISED_TASK):
        yield


@pytest.fixture
def truth_directory(tmp_path):
    return write_png(tmp_path / "truth/a.raised.png", TRUTH).parent


@pytest.mark.usefixtures("raised_task")
def test_register_task_enables_python_api(tmp_path, scan_directory, truth_directory):
    model = load_model("raised")
    np.testing.assert_array_equal(model.predict(create_blocks_scan()).values, EXPECTED_PREDICTION)
    with Project(scan_directory) as project:
        assert import_labels(project, truth_directory, approve=True).completed_count == 1
        assert evaluate(project, model).mean == {"dice": pytest.approx(EXPECTED_DICE)}
        assert export(project, Export("png", tmp_path / "export")).completed_count == 1
    assert list(load_stored_labels(scan_directory, "a").metadata) == ["raised"]
    assert [path.name for path in (tmp_path / "export").glob("*.png")] == ["a.raised.png"]
    np.testing.assert_array_equal(read_png(tmp_path / "export/a.raised.png"), TRUTH)


@pytest.mark.usefixtures("raised_task")
def test_register_task_enables_commands(tmp_path, scan_directory, truth_directory, cli):
    cli("predict", scan_directory, "--task", "raised", "--preview", "--out", tmp_path / "predictions")
    np.testing.assert_array_equal(read_png(tmp_path / "predictions/a.raised.png"), EXPECTED_PREDICTION)
    assert (tmp_path / "predictions/a.raised.preview.png").exists()
    cli("import", scan_directory, truth_directory, "--task", "raised", "--approve")
    for model in ("raised", tmp_path / "predictions"):
        report_path = tmp_path / "report.html"
        output = cli(
            "evaluate", scan_directory, "--task", "raised", "--model", model, "--json", "--html", report_path
        ).out
        assert json.loads(output)["mean"] == {"dice": pytest.approx(EXPECTED_DICE)}
        assert report_path.read_text().count("<img") == 3
    cli("export", scan_directory, "--task", "raised", "--format", "png", "--out", tmp_path / "export")
    np.testing.assert_array_equal(read_png(tmp_path / "export/a.raised.png"), TRUTH)


@pytest.mark.usefixtures("raised_task")
@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [(("label", "--task"), "cannot label raised"), (("label", "--from"), "follow from raised")],
)
def test_command_rejects_task_without_component(scan_directory, cli, arguments, expected_message):
    assert expected_message in cli(arguments[0], scan_directory, arguments[1], "raised", status=1).err


def test_command_rejects_unregistered_task(tmp_path, scan_directory, cli):
    error = cli("predict", scan_directory, "--task", "raised", "--out", tmp_path / "out", status=2).err
    assert "'raised' is not one of 'artefacts', 'parts', 'voxels', 'poses'" in error
    with pytest.raises(ScanmendError, match="no task 'raised'"):
        get_task("raised")


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"layer_type": MaskLayerType("parts")}, "'parts' is already registered"),
        ({"methods": {}}, "no default model"),
        ({"methods": dict.fromkeys(("raised", "radius"), RAISED_TASK.methods["raised"])}, "'radius'"),
    ],
)
def test_register_task_rejects_conflicting_or_incomplete_task(changes, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        register_task(replace(RAISED_TASK, **changes))
    assert list_task_names() == ["artefacts", "parts", "voxels", "poses"]
