"""The stored keys of the settings are fixed, and bad values are reported by key."""

import json

import pytest

from scanmend import ScanmendError
from scanmend.app.project.settings import read_settings, write_settings

STORED = {
    "version": 4,
    "models": {"parts": "parts-1"},
    "cameras": {"*": [200, 210, 80, 60], "a.png": [200, 210, 80, 60, 0.1, 0.2, 0, 0, 0.3]},
    "units": {"*": 0.001},
    "colours": {"nut": "#111111"},
    "turntables": ["thing/pictures"],
    "cad": "meshes",
    "meshes": {
        "pin": {"name": "Pin", "enabled": True, "unit": 0.01, "threshold": 0.5, "symmetry": "z:inf", "role": "part"}
    },
    "work_areas": [{"centre": [0, 0, 1], "size": [1, 2, 3], "axes": [[1, 0, 0], [0, 1, 0], [0, 0, 1]]}],
}


def test_round_trip_keeps_stored_keys(tmp_path):
    (tmp_path / "project.json").write_text(json.dumps(STORED))
    write_settings(tmp_path / "copy", read_settings(tmp_path))
    assert json.loads((tmp_path / "copy/project.json").read_text()) == STORED


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        ([], "version"),
        (STORED | {"version": 5}, "newer Scanmend"),
        (STORED | {"units": []}, "units"),
        (STORED | {"units": {"*": 0}}, "units"),
        (STORED | {"cameras": {"*": [1, 2]}}, "cameras"),
        (STORED | {"cameras": {"*": [0, 2, 3, 4]}}, "cameras"),
        (STORED | {"meshes": {"pin": {"symmetry": "w:2"}}}, "meshes.pin.symmetry"),
        (STORED | {"colors": {}}, "colors"),
        ({key: value for key, value in STORED.items() if key != "cad"}, "'cad' is missing"),
    ],
)
def test_read_rejects_invalid_settings(tmp_path, stored, message):
    (tmp_path / "project.json").write_text(json.dumps(stored))
    with pytest.raises(ScanmendError, match=rf"project\.json.*{message}"):
        read_settings(tmp_path)
