"""Each scan has the workcell of its own directory, whichever directory was opened."""

import shutil

import numpy as np
import pytest
from scenes import SHAPE, write_block_scans

from scanmend import Project, ScanmendError
from scanmend.app.project.settings import WorkArea


def make_work_area(length):
    return WorkArea(centre=(0, 0, 1), size=(length, 1, 1), axes=np.eye(3).tolist())


def set_workcell(directory, value, subdirectory=None, **options):
    """Set a work area of length `value`, and a reference at depth `value`. None clears both."""
    with Project(directory, **options) as project:
        project.set_work_areas([make_work_area(value)] if value else [], subdirectory)
        project.set_reference(value and np.full(SHAPE, value, np.float32), subdirectory)
        project.save_settings()


def read_workcells(directory, **options):
    project, values = Project(directory, **options), {}
    for item in project:
        work_areas, reference = project.get_workcell(item.path).work_areas, project.load_reference(item.path)
        values[item.path.stem] = work_areas[0].size[0] if work_areas else None
        assert values[item.path.stem] == (None if reference is None else reference[0, 0])
    return values


@pytest.fixture
def root(tmp_path):
    for directory, name in (("left", "l"), ("left/day1", "d"), ("right", "r")):
        write_block_scans(tmp_path / "project" / directory, [name])
    return tmp_path / "project"


@pytest.mark.parametrize("root_first", [True, False])
def test_nearest_workcell_applies(root, root_first):
    for directory, value in [(root, 1), (root / "left", 2)][:: 1 if root_first else -1]:
        set_workcell(directory, value)
    assert read_workcells(root) == read_workcells(root.parent) == {"l": 2, "d": 2, "r": 1}
    assert read_workcells(root / "left/day1/d.png") == {"d": 2}


@pytest.mark.parametrize("root_first", [True, False])
def test_clear_in_subdirectory_leaves_siblings(root, root_first):
    for directory in [root, root / "left"][:: 1 if root_first else -1]:
        set_workcell(directory, 1)
    set_workcell(root / "left", None)
    assert read_workcells(root) == {"l": None, "d": None, "r": 1}


def test_workcell_follows_renamed_directory(root):
    set_workcell(root, 1)
    set_workcell(root / "left", 2)
    (root / "left").rename(root / "right/moved")
    assert read_workcells(root) == {"l": 2, "d": 2, "r": 1}


def test_external_store_leaves_data_directory_unchanged(root, tmp_path):
    files = sorted(root.rglob("*"))
    set_workcell(root, 1, store=tmp_path / "store")
    set_workcell(root, 2, root / "left", store=tmp_path / "store")
    assert read_workcells(root, store=tmp_path / "store") == {"l": 2, "d": 2, "r": 1}
    assert sorted(root.rglob("*")) == files


def test_cad_paths_move_with_project(root, tmp_path):
    for directory, cad_name in ((root, ".cad"), (root / "left", ".left-cad")):
        (root / cad_name).mkdir()
        with Project(directory) as project:
            project.set_cad(root / cad_name)
            project.save_settings()
    moved = shutil.move(root, tmp_path / "moved")
    for directory, cad_name in (("left/day1", ".left-cad"), ("right", ".cad")):
        project = Project(moved / directory)
        assert project.get_cad_path(project.items[0].path) == moved / cad_name


def test_cad_path_stored_relative_to_subdirectory(root):
    (root / "left/.cad").mkdir()
    (root / ".scanmend").mkdir()
    (root / ".scanmend/project.json").write_text('{"version": 3, "cad": ".cad"}')
    assert Project(root / "left").cad == root / "left/.cad"


def test_open_project_adopts_workcell_from_other_process(root):
    set_workcell(root, 1)
    project = Project(root)
    set_workcell(root, 2)
    project.list_items()
    assert (project.get_workcell().work_areas, project.load_reference()[0, 0]) == ((make_work_area(2),), 2)


def test_damaged_workcell_file_is_reported(root):
    set_workcell(root, 1)
    (root / "left/.scanmend-workcell").mkdir()
    (root / "left/.scanmend-workcell/workcell.json").write_text('{"version": 1}')
    with pytest.raises(ScanmendError, match=r"workcell\.json: the key 'cad' is missing"):
        read_workcells(root)
