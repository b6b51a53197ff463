import json
import sys

import pytest

from scanmend import Project
from scanmend.app.models.external import plugins
from scanmend.app.models.registry import get_current_model_name


@pytest.fixture
def installed_plugin(tmp_path, monkeypatch):
    site_directory = tmp_path / "site"
    (site_directory / "plugin-1.dist-info").mkdir(parents=True)
    (site_directory / "plugin-1.dist-info/METADATA").write_text("Name: plugin\nVersion: 1\n")
    (site_directory / "plugin-1.dist-info/entry_points.txt").write_text(
        "[scanmend.models.parts]\nheights = plugin_models:Heights\n"
    )
    (site_directory / "plugin_models.py").write_text(
        "class Heights:\n"
        "    classes = ['nut', '=bolt']\n"
        "    def predict(self, scan):\n"
        "        assert scan.path.stem != 'c', 'out of memory'\n"
        "        masks = [abs(scan.depth - z) < 0.01 for z in (0.9, 0.85)]\n"
        "        return {'masks': masks, 'scores': [0.9, 0.6], 'labels': [0, 1]}\n"
    )
    monkeypatch.syspath_prepend(site_directory)
    plugins._read_entry_points.cache_clear()
    yield
    plugins._read_entry_points.cache_clear()
    sys.modules.pop("plugin_models", None)


def test_plugin_is_imported_only_when_named(labelled_directory, installed_plugin, cli):
    with Project(labelled_directory) as project:
        project.settings.models["parts"] = "python:heights"
        project.save_settings()
    assert get_current_model_name(Project(labelled_directory), "parts") == "parts"
    assert "python:heights" in cli("models").out
    assert "plugin_models" not in sys.modules
    output = cli("evaluate", labelled_directory, "--task", "parts", "--model", "python:heights", "--json", status=1)
    assert [record["overlap_f"] for record in json.loads(output.out)["items"]] == [1, 1, 0]
    assert "c.png" in output.err and "out of memory" in output.err
