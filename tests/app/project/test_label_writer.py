"""Saved labels survive a full disk and a killed process."""

import os
import subprocess
import sys

import numpy as np
import pytest
from scenes import LEFT, OUTLIER, create_mask, load_stored_labels, write_labels

from scanmend import Project, ScanmendError
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.project.label_writer import LabelWriter


def test_flush_on_full_disk_retains_file_and_edits(scan_directory, monkeypatch):
    write_labels(scan_directory, "a", artefacts=create_mask(OUTLIER))

    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    with Project(scan_directory) as project:
        item, writer = project.items[0], LabelWriter(project)
        labels = project.labels(item)
        labels.assign_layer("artefacts", create_mask(LEFT), LayerMetadata("drawn"))
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", raise_disk_full)
            writer.queue_save(item, labels)
            with pytest.raises(ScanmendError, match="No space"):
                writer.flush()
            assert not writer.is_saved
            np.testing.assert_array_equal(
                load_stored_labels(scan_directory, "a").get("artefacts"), create_mask(OUTLIER)
            )
        writer.flush()
        writer.close()
    np.testing.assert_array_equal(load_stored_labels(scan_directory, "a").get("artefacts"), create_mask(LEFT))
    assert {path.name for path in scan_directory.glob(".scanmend/labels/*/*")} == {"artefacts.h5", "item.json"}


def test_queue_save_excludes_later_edit(scan_directory):
    with Project(scan_directory) as project:
        item, writer = project.items[0], LabelWriter(project)
        labels = project.labels(item)
        labels.assign_layer("artefacts", create_mask(LEFT), LayerMetadata("drawn"))
        with writer._condition:  # blocks the writer thread
            writer.queue_save(item, labels)
            labels.assign_layer("artefacts", create_mask(OUTLIER), LayerMetadata("drawn"))
        writer.flush()
        writer.close()
    np.testing.assert_array_equal(load_stored_labels(scan_directory, "a").get("artefacts"), create_mask(LEFT))


EDITOR_SCRIPT = """
import sys, numpy as np, scanmend
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.project.label_writer import LabelWriter
project = scanmend.Project(sys.argv[1])
item, writer = project.items[0], LabelWriter(project)
labels = project.labels(item)
for count in range(int(np.count_nonzero(labels.get("artefacts"))), 19000):
    labels.set_pixels("artefacts", np.array([count]), 255, LayerMetadata("drawn"))
    labels.commit_step()
    writer.queue_save(item, labels)
    if count % 3 == 0:
        writer.flush()
        print(count + 1, flush=True)
"""


def test_kill_preserves_flushed_labels(scan_directory):
    for delay_seconds in np.random.default_rng(0).uniform(0, 0.08, 6):
        with subprocess.Popen(
            [sys.executable, "-c", EDITOR_SCRIPT, scan_directory], stdout=subprocess.PIPE, text=True
        ) as child:
            first = child.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(delay_seconds)
            child.kill()
            saved = int((first + child.stdout.read()).split()[-1])
        assert load_stored_labels(scan_directory, "a").get("artefacts").ravel()[:saved].all()
