from scanmend import Project
from scanmend.widgets.session.trainer import Trainer


def test_start_training_renders_child_error_for_window(qtbot, qapp, scan_directory, tmp_path):
    trainer, progress_updates = Trainer(qapp), []
    trainer.progress_changed.connect(progress_updates.append)
    with qtbot.waitSignal(trainer.training_finished, timeout=300_000) as finished:
        trainer.start_training(Project(scan_directory), [], ["--task", "artefacts", "--out", str(tmp_path / "model")])
    assert finished.args == ["No artefacts labels are approved yet. Correct a few, and press Enter on each."]
    assert not any("error" in update for update in progress_updates)
