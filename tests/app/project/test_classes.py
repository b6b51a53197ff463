"""Classes keep their order, and can be renamed."""

from scenes import create_block_ids, load_stored_labels, write_labels

from scanmend import Project
from scanmend.app.project.classes import assign_class_colours, set_classes


def test_set_classes_renames_parts_and_keeps_approval(scan_directory):
    write_labels(scan_directory, "a", parts=create_block_ids(), classes={1: "nut", 2: "bolt"})
    with Project(scan_directory) as project:
        set_classes(project, {"washer": "#111111", "axle": "#222222"}, {"bolt": "washer", "nut": "axle"})
    assert load_stored_labels(scan_directory, "a").metadata["parts"].classes == {1: "axle", 2: "washer"}
    assert load_stored_labels(scan_directory, "a").metadata["parts"].status == "approved"
    assert list(assign_class_colours(Project(scan_directory), ["anchor"])) == ["washer", "axle", "anchor"]
