from scanmend.app.io.meshes.mesh_files import list_mesh_files


def list_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    files = list_mesh_files(root)
    return files, {name: path.relative_to(root).as_posix() for name, path in files.paths.items()}


def test_list_mesh_files_names_objects_after_directories(tmp_path):
    files, paths = list_files(
        tmp_path,
        *("001_can/google_16k/textured.obj", "001_can/google_16k/nontextured.ply", "001_can/tsdf/textured.obj"),
        *("002_box/textured.obj", "002_box/textured_simple.obj", "Shoe/meshes/model.obj"),
        *("old/bolt.stl", "new/bolt.stl", "new/nut.stl"),
    )
    assert paths == {
        "001_can": "001_can/google_16k/textured.obj",
        "002_box": "002_box/textured.obj",
        "Shoe": "Shoe/meshes/model.obj",
        "old/bolt": "old/bolt.stl",
        "new/bolt": "new/bolt.stl",
        "nut": "new/nut.stl",
    }
    assert files.aliases == {"model": "Shoe"}


def test_list_mesh_files_selects_one_format(tmp_path):
    files, paths = list_files(
        tmp_path, "arm.STEP", "arm.STL", "arm.SLDPRT", "._arm.stl", "step/pin.stp", "3mf/pin.3mf", "gear.igs"
    )
    assert paths == {"arm": "arm.STL", "pin": "3mf/pin.3mf"}
    assert files.variants == {tmp_path / "arm.STEP": "arm", tmp_path / "step/pin.stp": "pin"}
    assert files.unsupported_paths == [tmp_path / "gear.igs"]
