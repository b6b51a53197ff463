import numpy as np
from scenes import LEFT, RIGHT, SHAPE, create_block_ids, create_blocks_scan, create_mask, write_labels

from scanmend import Project, ScanmendError
from scanmend.app.core.prediction import InstancePrediction
from scanmend.app.models.registry import set_current_model
from scanmend.app.tasks.parts.task import PART_TASK
from scanmend.app.tasks.workcell_filter import WorkcellFilter


def test_apply_workcell_removes_instance_that_is_mostly_on_reference():
    scan, reference = create_blocks_scan(), np.ones(SHAPE, np.float32)
    reference[30:60] = scan.depth[30:60]  # 75% of the left block and 25% of the right block
    prediction = InstancePrediction.from_instance_ids(create_block_ids(), 0.5, {}, {})
    instance_ids = PART_TASK.apply_workcell(scan, prediction, WorkcellFilter(reference=reference)).values
    assert not instance_ids[LEFT].any()
    expected_mask = create_mask(RIGHT) > 0
    expected_mask[30:60] = False
    np.testing.assert_array_equal(instance_ids > 0, expected_mask)


def test_label_views_runs_project_part_model(scan_directory, cli, monkeypatch):
    def raise_marker(_scan):
        raise ScanmendError("clustering ran")

    monkeypatch.setattr("scanmend.app.tasks.parts.baselines.segment_by_clustering", raise_marker)
    for name in "abc":
        np.savetxt(scan_directory / f"{name}.pose.txt", np.eye(4))
    write_labels(scan_directory, "a", parts=create_block_ids())
    with Project(scan_directory) as project:
        set_current_model(project, "parts", "clustering")
    assert "clustering ran" in cli("label", scan_directory, "--task", "parts", status=1).err
