import trimesh
from brackets import create_bracket_mesh, write_poses, write_scan

from scanmend import Project
from scanmend.app.project.settings import MeshSettings
from scanmend.app.tasks.poses.mesh_library import open_mesh_library


def test_symmetries_are_detected_without_model_info(cad_directory):
    trimesh.creation.box((20, 40, 70)).export(cad_directory / "brick.stl")
    trimesh.creation.cylinder(10, 60, sections=96).export(cad_directory / "pin.stl")
    counts = {
        name: (len(mesh.symmetries.discrete), len(mesh.symmetries.continuous))
        for name, mesh in open_mesh_library(cad_directory).items()
    }
    assert counts == {"bracket": (0, 0), "brick": (3, 0), "pin": (1, 1)}


def test_labels_survive_directory_name_and_confirmed_unit(tmp_path, cli):
    """A release named every mesh after its stem, so stored poses can refer to `model`."""
    (mesh_path := tmp_path / "cad/bracket/model.stl").parent.mkdir(parents=True)
    create_bracket_mesh().export(mesh_path)
    poses_path = write_poses(tmp_path / "labels", "a") / "a.poses.json"
    poses_path.write_text(poses_path.read_text().replace("bracket", "model"))
    cli("import", scans := write_scan(tmp_path / "scans", "a"), poses_path.parent, "--cad", tmp_path / "cad")
    assert list(open_mesh_library(tmp_path / "cad")) == ["bracket"]
    with Project(scans) as project:
        for unit, is_current in ((0.001, True), (0.01, False)):
            project.set_mesh_settings({"bracket": MeshSettings(unit=unit)})
            assert ("poses" in project.read_metadata(project.items[0])) == is_current
