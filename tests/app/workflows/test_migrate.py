"""An interrupted migration loses nothing."""

import shutil
from pathlib import Path

from scanmend import Project
from scanmend.app.utils import atomic_write
from scanmend.app.workflows.migrate import migrate_store

FIXTURE = Path(__file__).parents[2] / "fixtures/project-1"


def read_state(directory):
    project = Project(directory)
    labels = project.read_stored_labels(project.items[0])
    values = {layer: image.tobytes() for layer, image in labels.values.items()}
    return (
        labels.metadata,
        values,
        len(labels.undo_stack),
        project.class_colours,
        project.list_conflicts(project.items[0]),
    )


def test_migrate_is_valid_before_and_after_every_write(tmp_path, monkeypatch):
    directory, replace_file, states = shutil.copytree(FIXTURE, tmp_path / "project"), atomic_write.replace_file, []

    def replace_and_read(temporary_path, path):
        states.append(read_state(directory))
        replace_file(temporary_path, path)
        states.append(read_state(directory))

    monkeypatch.setattr(atomic_write, "replace_file", replace_and_read)
    assert migrate_store(Project(directory)).completed_count == 1
    assert not (directory / ".scanmend/labels/a.png.h5").exists()
    assert len(states) > 8
    assert all(state == read_state(FIXTURE) for state in [*states, read_state(directory)])
