import json

from scanmend.app.cli import info


def test_info_describes_scan(cli, scan_directory):
    summary = json.loads(cli("info", scan_directory / "a.png", "--json").out)
    assert (summary["width"], summary["height"], summary["valid_points"]) == (161, 121, 161 * 121 - 25)
    assert (summary["median_depth_m"], summary["assumed"]) == (1, ["unit: millimetres"])
    assert "Assumed for 3 of 3: unit: millimetres" in cli("info", scan_directory).out


def test_info_rejects_missing_path(cli, tmp_path):
    assert "missing" in cli("info", tmp_path / "missing", status=1).err


def test_info_continues_after_internal_error(cli, scan_directory, monkeypatch):
    def summarise_or_fail(project, item, summarise_item=info._summarise_item):
        if item.name == "b.png":
            raise RuntimeError("injected")
        return summarise_item(project, item)

    monkeypatch.setattr(info, "_summarise_item", summarise_or_fail)
    result = cli("info", scan_directory, "--json", status=1)
    assert [summary["name"] for summary in json.loads(result.out)["items"]] == ["a.png", "c.png"]
    assert "b.png failed: internal error (RuntimeError: injected)" in result.err
