"""No write follows a symbolic link in a store."""

import numpy as np
import pytest
from scenes import OUTLIER, SHAPE, create_mask, write_block_scans, write_labels

from scanmend import Project, ScanmendError
from scanmend.app.models.registry import get_next_model_directory


@pytest.fixture
def target(tmp_path):
    """A directory outside the project, which must remain unchanged."""
    directory = tmp_path / "documents"
    directory.mkdir()
    (directory / "notes.txt").write_text("original")
    yield directory
    assert {path.name: path.read_text() for path in directory.iterdir()} == {"notes.txt": "original"}


@pytest.fixture
def scans(tmp_path):
    return write_block_scans(tmp_path / "scans/day1", ["a"]).parent


def create_link(link, target):
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(target)


@pytest.mark.parametrize(
    ("link", "target_name"),
    [
        ("", ""),
        ("labels", ""),
        ("labels/day1", ""),
        ("labels/day1/a.png.layers", ""),
        ("local", ""),
        ("local/locks", ""),
        ("local/history", ""),
    ],
)
def test_save_labels_rejects_link(scans, target, link, target_name):
    create_link(scans / ".scanmend" / link, target / target_name)
    with pytest.raises(ScanmendError, match="is a symbolic link to"):
        write_labels(scans, "day1/a", artefacts=create_mask(OUTLIER))


@pytest.mark.parametrize("name", ["project.json", "reference.npy", ".gitignore"])
def test_write_replaces_file_link(scans, target, name):
    create_link(scans / ".scanmend" / name, target / "missing.txt")
    write_labels(scans, "day1/a", artefacts=create_mask(OUTLIER))
    with Project(scans) as project:
        project.set_reference(np.ones(SHAPE, np.float32))
        project.settings.units["*"] = 0.001
        project.save_settings()
    assert not (scans / ".scanmend" / name).is_symlink()


@pytest.mark.parametrize("link", ["models", "models/parts-1", "models/parts-1/checkpoint"])
def test_next_model_directory_rejects_link(scans, target, link):
    create_link(scans / ".scanmend" / link, target)
    with pytest.raises(ScanmendError, match="is a symbolic link to"):
        get_next_model_directory(Project(scans), "parts")


def test_set_reference_rejects_link(scans, target):
    create_link(scans / "day1/.scanmend-workcell", target)
    with Project(scans) as project, pytest.raises(ScanmendError, match="is a symbolic link to"):
        project.set_reference(np.ones(SHAPE, np.float32), scans / "day1")


def test_explicit_store_may_be_link(scans, tmp_path):
    (tmp_path / "store").mkdir()
    create_link(tmp_path / "link", tmp_path / "store")
    with Project(scans, store=tmp_path / "link") as project:
        project.set_reference(np.ones(SHAPE, np.float32))
    assert (tmp_path / "store/reference.npy").exists()
