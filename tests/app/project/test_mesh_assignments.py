import pytest

from scanmend import ScanmendError
from scanmend.app.project.mesh_assignments import apply_mesh_assignments
from scanmend.app.project.settings import MeshSettings


def test_apply_mesh_assignments_keeps_other_fields():
    stored = {"pin.v2": MeshSettings(threshold=0.5, symmetry="none")}
    assignments = ["pin.v2.name=M8=long", "pin.v2.unit=in", "pin.v2.symmetry=", "bin.enabled=off"]
    assert apply_mesh_assignments(["pin.v2", "bin"], stored, assignments) == {
        "pin.v2": MeshSettings(name="M8=long", unit=0.0254, threshold=0.5),
        "bin": MeshSettings(enabled=False),
    }


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("pin", "MESH.KEY=VALUE"),
        ("nut.role=part", "no mesh named 'nut'"),
        ("pin.colour=red", "'colour' is unknown"),
        ("pin.threshold=2", "from 0 to 1"),
        ("pin.unit=ft", "mm, cm, m, in"),
        ("pin.name=bin", "both named 'bin'"),
    ],
)
def test_apply_mesh_assignments_rejects_invalid_assignment(assignment, message):
    with pytest.raises(ScanmendError, match=message):
        apply_mesh_assignments(["pin", "bin"], {}, [assignment])
