import numpy as np
import pytest
from bin_scans import write_bin_scan
from brackets import write_cad
from scenes import create_blocks_depth

from scanmend import Project, ScanmendError
from scanmend.app.models.model_card import read_card
from scanmend.app.workflows.simulate_workcell import simulate_workcell


def test_simulate_workcell_uses_project_camera_bin_and_meshes(tmp_path, cli):
    bin_directory = write_bin_scan(tmp_path / "scans")
    assert (
        "CAD" in cli("train", bin_directory, "--task", "parts", "--simulate", 3, "--out", tmp_path / "m", status=1).err
    )
    cli("cell", bin_directory, "--cad", write_cad(tmp_path / "cad"))
    simulated = simulate_workcell(Project(bin_directory), tmp_path / "simulated", 1)
    scan, labels = simulated.read(simulated.items[0]), simulated.labels(simulated.items[0])
    assert scan.shape == create_blocks_depth().shape and scan.camera.fx == 200
    part_points = scan.points[(labels.values["parts"] > 0) & (labels.values["artefacts"] == 0) & scan.valid]
    assert np.median(part_points, axis=0) == pytest.approx((0.11, 0, 0.97), abs=0.06)
    assert set(labels.metadata["parts"].classes.values()) == {"bracket"}

    cli("train", bin_directory, "--task", "parts", "--simulate", 3, "--minutes", 0.01, "--out", tmp_path / "m")
    assert read_card(tmp_path / "m").classes == ["bracket"]


def test_simulate_workcell_rejects_several_workcells(tmp_path, cli):
    for name in ("left", "right"):
        cli("cell", write_bin_scan(tmp_path / "scans" / name), "--cad", write_cad(tmp_path / f"{name}_cad"))
    with pytest.raises(ScanmendError, match="different workcells"):
        simulate_workcell(Project(tmp_path / "scans"), tmp_path / "simulated", 1)
