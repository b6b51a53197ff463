import pickle
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scenes import OUTLIER, SHAPE, create_blocks_scan, write_block_scans

from scanmend import PredictionOptions, Project, ScanmendError, load_model
from scanmend.app.tasks.workcell_filter import WorkcellFilter

FLOOR_PIXEL = (15, 100)


def create_reference(cover_depth):
    """Return the floor at 1 m, with a cover at `cover_depth` around `FLOOR_PIXEL`."""
    depth = np.ones(SHAPE, np.float32)
    depth[10:20, 95:105] = cover_depth
    return depth


@pytest.fixture
def project(tmp_path):
    for name in ("left", "right"):
        write_block_scans(tmp_path / "project" / name, [name])
    with Project(tmp_path / "project") as project:
        yield project


def test_predict_uses_present_reference_of_each_scan(project):
    model, scans = load_model("components", project=project), list(map(project.read, project))

    def predict_floor():
        return [bool(model.predict(scan).mask[FLOOR_PIXEL]) for scan in scans]

    assert predict_floor() == [False, False]
    project.set_reference(create_reference(0.9), project.directory / "right")
    assert predict_floor() == [False, True]
    project.set_reference(create_reference(1), project.directory / "right")
    assert predict_floor() == [False, False]


def test_resolve_options_after_pickling_locked_project(project):
    project.set_reference(np.full(SHAPE, 0.9, np.float32), project.directory / "right")
    copy = replace(load_model("components"), project=pickle.loads(pickle.dumps(project)))
    left, right = (copy.resolve_options(project.read(item)).workcell for item in project)
    assert (left, right.reference[0, 0]) == (None, np.float32(0.9))


def test_predict_uses_present_meshes_of_each_scan(project, tmp_path):
    with pytest.raises(ScanmendError, match="CAD meshes"):
        load_model("poses", project=project)
    mesh_path = tmp_path / "brick.stl"
    trimesh.creation.box((9000, 30, 20)).export(mesh_path)
    project.set_cad(mesh_path, project.directory / "right")
    model, (left, right) = load_model("poses", project=project), map(project.read, project)
    with pytest.raises(ScanmendError, match="CAD meshes"):
        model.predict(left)
    # The error about an oversized mesh shows which mesh was read, without a slow pose search.
    with pytest.raises(ScanmendError, match=r"9,000\.0 mm long"):
        model.predict(right)
    trimesh.creation.box((8000, 30, 20)).export(mesh_path)
    with pytest.raises(ScanmendError, match=r"8,000\.0 mm long"):
        model.predict(right)


def test_predict_prefers_threshold_option_to_model_threshold():
    model, scan = load_model("components"), create_blocks_scan()
    assert model.predict(scan).mask[OUTLIER].all()
    assert not model.at(1).predict(scan).mask.any()
    assert model.at(1).predict(scan, PredictionOptions(threshold=0.1)).mask[OUTLIER].all()


def test_predict_prefers_workcell_option_to_project_workcell(project):
    project.set_reference(create_reference(0.9))
    model, scan = load_model("components", project=project), project.read(project.items[0])
    assert model.predict(scan).mask[FLOOR_PIXEL]
    assert not model.predict(scan, PredictionOptions(workcell=WorkcellFilter())).mask[FLOOR_PIXEL]


def test_predict_rejects_item_of_other_kind():
    with pytest.raises(ScanmendError, match="finds voxels in image sets, but the item is of type Scan"):
        load_model("hull").predict(create_blocks_scan())
