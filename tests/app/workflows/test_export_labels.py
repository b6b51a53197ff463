import json
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
from directory_contents import list_visible_files, read_files, read_visible_files
from distinct_scans import create_distinct_depth, write_distinct_scans
from objects import create_ground_truth_grid, write_binvox, write_image_set
from scenes import LEFT, OUTLIER, create_block_ids, create_mask, read_png, write_camera, write_labels, write_png

from scanmend import Export, Project, ScanmendError, export


def create_project(directory, names="abc"):
    for name in write_distinct_scans(directory, names):
        write_labels(directory, name, artefacts=create_mask(OUTLIER), parts=create_block_ids())
    return directory


@pytest.fixture
def scans(tmp_path):
    return create_project(tmp_path / "mes scans 扫描")


@pytest.fixture
def image_set(tmp_path):
    write_binvox(write_image_set(tmp_path / "thing") / "model.binvox", create_ground_truth_grid())
    return tmp_path / "thing"


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "output"


@pytest.fixture
def run_export(cli, output_directory):
    def run(directory, export_format, *options, status=0):
        return cli("export", directory, "--format", export_format, "--out", output_directory, *options, status=status)

    return run


def test_export_rejects_foreign_file_before_writing(cli, scans):
    write_png(scans / "images/b.png", create_mask(OUTLIER))
    expected = read_files(scans)
    assert "b.png already exists" in cli("export", scans, "--format", "coco", "--out", scans, status=1).err
    assert read_files(scans) == expected


@pytest.mark.parametrize("export_format", ["png", "coco", "yolo"])
@pytest.mark.parametrize("change", ["skip", "delete", "move project"])
def test_export_removes_stale_items_and_splits(run_export, scans, output_directory, tmp_path, export_format, change):
    run_export(scans, export_format, "--validation", 0.5)
    (output_directory / "notes.txt").write_text("user data")
    if change == "delete":
        (scans / "b.png").unlink()
    else:
        write_labels(scans, "b", status="skipped", artefacts=create_mask(OUTLIER), parts=create_block_ids())
    if change == "move project":
        scans = scans.rename(tmp_path / "moved")
    assert "Removed" in run_export(scans, export_format).out
    export(Project(scans), Export(export_format, tmp_path / "fresh"))
    assert read_files(output_directory) == read_files(tmp_path / "fresh") | {"notes.txt": b"user data"}
    assert not list(output_directory.rglob("val"))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (["png"], ["ply"]),
        (["coco"], ["yolo"]),
        (["png", "--task", "parts"], ["png", "--task", "artefacts"]),
        (["png"], ["png", "--task", "artefacts"]),
        (["ply"], ["ply", "--clean"]),
    ],
)
def test_export_keeps_other_formats_and_layers(run_export, scans, output_directory, tmp_path, first, second):
    run_export(scans, *first)
    expected = read_visible_files(output_directory)
    run_export(scans, *second)
    assert read_visible_files(output_directory).items() >= expected.items()


def test_export_keeps_other_items(scans, output_directory, tmp_path):
    job = Export("png", output_directory, ["artefacts"])
    project = Project(scans)
    export(project, job, project.items[:1])
    export(project, job, project.items[1:2])
    export(Project(create_project(tmp_path / "other", "x")), job)
    assert list_visible_files(output_directory) == {f"{name}.artefacts.png" for name in "abx"}


def test_export_rejects_same_named_scan_of_other_project(run_export, scans, output_directory, tmp_path):
    run_export(scans, "png")
    expected = read_files(output_directory)
    assert "another item" in run_export(create_project(tmp_path / "other", "xa"), "png", status=1).err
    assert read_files(output_directory) == expected


@pytest.mark.parametrize("arguments", [["coco"], ["yolo"], ["hdf5"], ["png", "--validation", 0.5]])
def test_export_rejects_breaking_dataset_of_other_items(run_export, scans, output_directory, tmp_path, arguments):
    run_export(scans, *arguments)
    expected = read_files(output_directory)
    other_scans = create_project(tmp_path / "other", "xy")
    assert "other items or layers" in run_export(other_scans, *arguments, status=1).err
    assert read_files(output_directory) == expected
    for name in list_visible_files(output_directory):
        (output_directory / name).unlink()
    run_export(other_scans, *arguments)


def test_export_rejects_breaking_dataset_of_other_layer(run_export, scans):
    run_export(scans, "yolo", "--task", "artefacts")
    assert "other items or layers" in run_export(scans, "yolo", status=1).err


def test_export_never_changes_labelled_output(run_export, scans, output_directory):
    run_export(scans, "depth")
    write_labels(output_directory, "a.cleaned", parts=create_block_ids())
    expected = read_visible_files(output_directory)
    run_export(scans, "depth")
    assert "has been labelled" in run_export(scans, "depth", "--validation", 0.5, status=1).err
    write_labels(scans, "a", artefacts=create_mask(LEFT))
    assert "has been labelled" in run_export(scans, "depth", status=1).err
    write_labels(scans, "a", status="skipped", artefacts=create_mask(LEFT))
    run_export(scans, "depth")
    assert read_visible_files(output_directory) == expected


def test_export_from_earlier_output_keeps_its_scans(run_export, scans, output_directory):
    run_export(scans, "depth")
    expected = list_visible_files(output_directory) | {"a.cleaned.artefacts.png"}
    write_labels(output_directory, "a.cleaned", artefacts=create_mask(OUTLIER))
    run_export(output_directory, "png")
    assert list_visible_files(output_directory) == expected


def test_export_keeps_modified_file(run_export, scans, output_directory):
    run_export(scans, "png")
    (output_directory / "a.parts.json").write_text("[]")
    expected = read_files(output_directory)
    assert "has been changed" in run_export(scans, "png", status=1).err
    assert "has been changed" in run_export(scans, "png", "--validation", 0.5, status=1).err
    assert read_files(output_directory) == expected
    write_labels(scans, "a", status="skipped", artefacts=create_mask(OUTLIER), parts=create_block_ids())
    run_export(scans, "png")
    assert [path.name for path in output_directory.glob("a.*")] == ["a.parts.json"]


def test_export_keeps_earlier_output_after_cancellation_or_error(run_export, scans, output_directory):
    def cancel(steps, _total):
        yield next(iter(steps))
        raise KeyboardInterrupt

    run_export(scans, "coco")
    expected = read_files(output_directory)
    with pytest.raises(KeyboardInterrupt):
        export(Project(scans), Export("coco", output_directory), progress_callback=cancel)
    assert read_files(output_directory) == expected
    (scans / "intrinsics.json").write_text('{"fx": 1, "fy": 1, "cx": 1, "cy": 1, "width": 9, "height": 2}')
    assert "is unchanged" in run_export(scans, "coco", status=1).out
    assert read_files(output_directory) == expected


def test_export_without_labels_keeps_earlier_output(run_export, scan_directory, output_directory):
    write_labels(scan_directory, "a", status="draft", artefacts=create_mask(OUTLIER))
    run_export(scan_directory, "png")
    assert "Skipped 3 with no approved labels" in run_export(scan_directory, "png", "--approved", status=1).err
    assert list_visible_files(output_directory) == {"a.artefacts.png"}


def read_validation_names(directory, export_format):
    if export_format == "coco":
        images = json.loads((directory / "annotations.val.json").read_text())["images"]
        return [image["file_name"].removeprefix("images/") for image in images]
    if export_format == "hdf5":
        with h5py.File(directory / "training-set.h5") as file:
            return [group.attrs["name"] for group in file.values() if group.attrs["subset"] == "val"]
    pattern = {"yolo": "labels/val/*.txt", "png": "val/*.parts.png", "ply": "val/*.ply"}[export_format]
    return [path.name for path in directory.glob(pattern)]


@pytest.mark.parametrize("export_format", ["coco", "hdf5", "yolo", "png", "ply"])
def test_export_keeps_near_duplicates_in_one_split(run_export, tmp_path, output_directory, export_format):
    write_camera(directory := tmp_path / "scans")
    for scene_index, scene_name in enumerate("abc"):
        for shift in range(3):
            write_png(directory / f"{scene_name}{shift}.png", np.roll(create_distinct_depth(scene_index), shift, 0))
            write_labels(directory, f"{scene_name}{shift}", parts=create_block_ids())
    run_export(directory, export_format, "--validation", 0.3)
    names = read_validation_names(output_directory, export_format)
    assert (len(names), len({name[0] for name in names})) == (3, 1)


def test_export_rejects_split_of_single_scene(scan_directory, output_directory):
    for name in "ab":
        write_labels(scan_directory, name, parts=create_block_ids())
    with pytest.raises(ScanmendError, match="at least two scenes"):
        export(Project(scan_directory), Export("yolo", output_directory, validation=0.5))
    assert not output_directory.exists()


@pytest.mark.parametrize("export_format", ["npy", "ply"])
def test_export_into_image_set_directory_adds_no_item(cli, image_set, export_format):
    for _ in range(2):
        cli("export", image_set, "--format", export_format, "--out", image_set)
    assert [(item.name, item.is_image_set) for item in Project(image_set).all_items] == [("thing", True)]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no RLIMIT_FSIZE")
def test_export_hdf5_reports_full_disk(scans, image_set, output_directory):
    program = """if True:
        import resource, sys
        from scanmend.app.cli.program import run_cli
        for size in (10, 3000, 12000):
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
            for directory in sys.argv[2:]:
                print(run_cli(["export", directory, "--format", "hdf5", "--out", sys.argv[1]], print))
    """
    command = [sys.executable, "-B", "-c", program, output_directory, scans, image_set]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (process.returncode, process.stdout.split()) == (0, ["1"] * 6), process.stderr
    assert [line.endswith(".h5: File too large") for line in process.stderr.splitlines()] == [True] * 6
    assert not read_files(output_directory)


def test_export_bop_matches_simulated_poses_to_masks(cli, simulated_bin_directory, tmp_path):
    def export_poses_by_mask(directory):
        cli("export", tmp_path / "bins", "--format", "bop", "--out", directory)
        [scene] = (directory / "train").iterdir()
        return {
            (frame, read_png(scene / f"mask_visib/{int(frame):06d}_{index:06d}.png").tobytes()): pose
            for frame, poses in json.loads((scene / "scene_gt.json").read_text()).items()
            for index, pose in enumerate(poses)
        }

    project = Project(shutil.copytree(simulated_bin_directory, tmp_path / "bins"))
    expected = export_poses_by_mask(tmp_path / "before")
    ids = project.labels(project.items[0]).get("parts")
    permuted_ids = np.where((ids > 0) & (ids < 100), 1 + ids % ids[ids < 100].max(), ids).astype(np.uint16)
    write_labels(
        project.directory, project.items[0].stem, parts=permuted_ids, classes=dict.fromkeys(range(1, 100), "part")
    )
    assert export_poses_by_mask(tmp_path / "after") == expected
    # Each simulated bin contains either copies of one random mesh or only different meshes.
    frames = {frame for frame, _ in expected}
    object_ids = [[pose["obj_id"] for key, pose in expected.items() if key[0] == frame] for frame in frames]
    assert {len(set(frame_ids)) == 1 for frame_ids in object_ids} == {True, False}
    assert all(len(set(frame_ids)) in (1, len(frame_ids)) for frame_ids in object_ids)
    assert sum(len(set(frame_ids)) for frame_ids in object_ids) == len(set().union(*object_ids))
