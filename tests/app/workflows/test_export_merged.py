import numpy as np
import trimesh
from directory_contents import list_visible_files
from posed_views import write_wall_views
from scenes import OUTLIER, SHAPE, create_mask, write_labels

PIXEL_COUNT, OUTLIER_COUNT = SHAPE[0] * SHAPE[1], 20


def read_vertices(path):
    return trimesh.load(path, process=False).metadata["_ply_raw"]["vertex"]["data"]


def test_export_merged_writes_world_points_and_cleans_labelled_views(cli, tmp_path):
    directory, output_directory = write_wall_views(tmp_path / "wall", 3), tmp_path / "out"
    arguments = "export", directory, "--format", "ply", "--merged", "--out", output_directory
    assert "No view of" in cli(*arguments, "--clean", status=1).err
    for name in ("v0", "v1"):
        write_labels(directory, name, artefacts=create_mask(OUTLIER))
    cli(*arguments)
    output = cli(*arguments, "--clean")
    assert "1 of them have no current artefact labels" in output.out + output.err
    vertices = read_vertices(output_directory / "wall.merged.labelled.ply")
    assert np.bincount(vertices["view"]).tolist() == [PIXEL_COUNT] * 3
    assert np.allclose(np.unique(vertices["z"][vertices["artefact"] == 255]), [0.6, 0.65])
    assert (vertices["artefact"][vertices["view"] == 2] == 128).all()
    assert np.allclose([vertices["x"].min(), vertices["x"].max()], [-0.4, 0.5])
    cleaned = read_vertices(output_directory / "wall.merged.cleaned.ply")
    assert len(cleaned) == 3 * PIXEL_COUNT - 2 * OUTLIER_COUNT
    assert np.allclose(np.unique(cleaned["z"]), [0.7, 1])
    cli(*arguments, "--clean", "--approved")
    assert len(read_vertices(output_directory / "wall.merged.cleaned.ply")) == 2 * (PIXEL_COUNT - OUTLIER_COUNT)


def test_export_merged_separates_scenes_and_rejects_unreadable_view(cli, tmp_path):
    directory, output_directory = tmp_path / "scenes", tmp_path / "out"
    for name in ("first", "second"):
        write_wall_views(directory / name, 2)
    arguments = "export", directory, "--format", "ply", "--merged", "--out", output_directory
    output = cli(*arguments)
    assert "2 scenes" in output.out + output.err
    assert sorted(map(str, list_visible_files(output_directory))) == [
        "first.merged.labelled.ply",
        "second.merged.labelled.ply",
    ]
    (directory / "second" / "v1.pose.txt").write_text("1 2 3")
    assert "v1.pose.txt" in cli(*arguments, status=1).err
    assert len(read_vertices(output_directory / "second.merged.labelled.ply")) == 2 * PIXEL_COUNT


def test_export_merged_rejects_unposed_scans(cli, scan_directory, tmp_path):
    output = cli("export", scan_directory, "--format", "ply", "--merged", "--out", tmp_path / "out", status=1)
    assert "pose file" in output.err
