import numpy as np
import pytest
from scenes import write_block_scans

from scanmend import Project, ScanmendError


def test_getitem_finds_item_by_position_name_path_or_stem(tmp_path):
    write_block_scans(tmp_path)
    project = Project(str(tmp_path))
    item = project.items[1]
    assert [project[key] for key in (1, -2, np.int64(1), item.name, item.path, "b")] == [item] * 6
    assert project[1:] == project.items[1:]
    assert ("b" in project, item in project, "z" in project) == (True, True, False)


def test_getitem_rejects_unknown_name_and_position(tmp_path):
    write_block_scans(tmp_path)
    with pytest.raises(KeyError, match="is named 'z'") as caught:
        Project(tmp_path)["z"]
    assert isinstance(caught.value, ScanmendError)
    with pytest.raises(IndexError):
        Project(tmp_path)[3]
