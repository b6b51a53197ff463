"""Tags, comments, pins and records."""

import pytest

from scanmend import Project, ScanmendError


def test_notes_persist_and_follow_renamed_item(scan_directory, monkeypatch):
    monkeypatch.setenv("SCANMEND_AUTHOR", "labeller")
    with Project(scan_directory) as project:
        item = project.items[0]
        project.add_tags(item, "shiny", " blurred ", "wrong")
        project.remove_tags(item, "wrong")
        first = project.add_comment(item, "<b>edge</b>", layer="parts", index=7)
        second = project.add_comment(item, "hole")
        project.delete_comment(item, project.add_comment(item, "mistake").id)
        monkeypatch.setenv("SCANMEND_AUTHOR", "reviewer")
        project.resolve_comment(item, first.id)
        project.pin_split([item], "test")
        project.pin_split([item], "train")
        project.set_record(item, "measurement", "gap", {"metres": (0.1, 0.2)})
    item.path.rename(item.path.with_stem("z"))
    project = Project(scan_directory)
    notes = project.read_notes(project.items[-1])
    assert (notes.tags, notes.split) == (("blurred", "shiny"), "train")
    assert notes.records == {"measurement": {"gap": {"metres": [0.1, 0.2]}}}
    assert {(entry.text, entry.author, entry.layer, entry.index, entry.resolved_by) for entry in notes.comments} == {
        ("<b>edge</b>", "labeller", "parts", 7, "reviewer"),
        ("hole", "labeller", "", None, ""),
    }
    assert notes.open_comments == [second]


def test_write_notes_rejects_invalid_values(scan_directory):
    project = Project(scan_directory)
    item = project.items[0]
    for write, message in [
        (lambda: project.add_tags(item, " "), "empty"),
        (lambda: project.add_comment(item, ""), "empty"),
        (lambda: project.resolve_comment(item, "x"), "no comment"),
        (lambda: project.pin_split([item], "val"), "no split 'val'"),
    ]:
        with pytest.raises(ScanmendError, match=message):
            write()
