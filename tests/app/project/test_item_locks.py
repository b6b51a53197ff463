"""Item locks exclude other writers, name their holder, and do not outlive it."""

import socket
import subprocess
import sys

import pytest
from scenes import OUTLIER, create_mask, write_labels

from scanmend import Project
from scanmend.app.project.item_locks import ItemLockedError

HOLDER_SCRIPT = """
import sys, scanmend
project = scanmend.Project(sys.argv[1])
project.acquire_lock(project.items[0])
print(flush=True)
sys.stdin.read()
"""


def test_lock_covers_one_item_until_holder_is_killed(scan_directory, monkeypatch):
    monkeypatch.setenv("SCANMEND_AUTHOR", "holder")
    command = [sys.executable, "-c", HOLDER_SCRIPT, scan_directory]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        project, holder = Project(scan_directory), f"holder on {socket.gethostname()}"
        with pytest.raises(ItemLockedError, match=f"a.png is being edited by {holder}"):
            write_labels(scan_directory, "a", artefacts=create_mask(OUTLIER))
        write_labels(scan_directory, "b", artefacts=create_mask(OUTLIER))
        project.add_comment(project.items[0], "notes need no lock")
        assert project.list_lock_holders(project.items) == {project.items[0]: holder}
        child.kill()
    assert project.list_lock_holders(project.items) == {}
    write_labels(scan_directory, "a", artefacts=create_mask(OUTLIER))


def test_release_lock_admits_other_writer(scan_directory):
    project = Project(scan_directory)
    project.acquire_lock(project.items[0])
    project.release_lock(project.items[0])
    write_labels(scan_directory, "a", artefacts=create_mask(OUTLIER))
    assert project.list_locked_items() == []
