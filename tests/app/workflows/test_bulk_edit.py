from scenes import OUTLIER, create_blocks_depth, create_mask, write_block_scans, write_labels, write_png

from scanmend import Project, load_model
from scanmend.app.utils.batch_report import SkipReason
from scanmend.app.workflows.bulk_edit import save_predictions, set_statuses


def test_set_statuses_skips_what_needs_a_look(tmp_path, monkeypatch):
    monkeypatch.setenv("SCANMEND_AUTHOR", "first user")
    directory = write_block_scans(tmp_path / "scans", "abcde")
    for name, status in zip("abcd", ("submitted", "rejected", "draft", "draft"), strict=True):
        write_labels(directory, name, status=status, artefacts=create_mask(OUTLIER))
    write_png(directory / "c.png", create_blocks_depth() + 1)
    with Project(directory) as holder, Project(directory) as project:
        holder.acquire_lock(holder.items[3])
        report = set_statuses(project, dict.fromkeys(project, "artefacts"), "approved")
        assert [project.get_status(item, "artefacts") for item in project] == [
            "approved",
            "rejected",
            None,
            "draft",
            None,
        ]
    reasons = SkipReason.REJECTED_OR_SKIPPED, SkipReason.OUTDATED, SkipReason.LOCKED, SkipReason.NO_LABELS
    assert (report.completed_count, report.skipped) == (1, dict.fromkeys(reasons, 1))
    assert "first user" in report.notes[0]


def test_save_predictions_retains_existing_labels(scan_directory):
    write_labels(scan_directory, "a", status="draft", artefacts=create_mask())
    with Project(scan_directory) as project:
        save_predictions(project, project.items[:2], load_model("components", "artefacts"))
        first, second, third = (project.labels(item) for item in project)
    assert not first.values["artefacts"].any()
    assert second.values["artefacts"][OUTLIER].all()
    assert (second.metadata["artefacts"].origin, second.metadata["artefacts"].status) == ("prediction", "draft")
    assert not third.metadata
