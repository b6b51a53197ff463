import numpy as np
import pytest
from directory_contents import list_visible_files, read_files
from scenes import SHAPE, create_blocks_depth

from scanmend import Project, ScanmendError
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.workflows.unpack import unpack_recording


def write_ptx(path, distances):
    """Write one 8 x 8 scan of a wall for each of `distances`, in metres."""
    header = "8\n8\n0 0 0\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n"
    scans = (
        header + "".join(f"{distance} {(4 - column) / 10} {(row - 4) / 10} 0.5\n" for column, row in np.ndindex(8, 8))
        for distance in distances
    )
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(scans))
    return path


def test_unpack_rejects_same_named_source(tmp_path):
    unpack_recording(write_ptx(tmp_path / "day1/site.ptx", [2, 3]), tmp_path / "output")
    expected = read_files(tmp_path / "output")
    with pytest.raises(ScanmendError, match="another item"):
        unpack_recording(write_ptx(tmp_path / "day2/site.ptx", [4]), tmp_path / "output")
    assert read_files(tmp_path / "output") == expected


@pytest.mark.parametrize("is_labelled", [False, True])
def test_unpack_removes_stale_scan_unless_labelled(tmp_path, is_labelled):
    unpack_recording(write_ptx(tmp_path / "site.ptx", [2, 3]), tmp_path / "output")
    if is_labelled:
        with Project(tmp_path / "output") as project:
            item = project.items[1]
            project.replace_layers(
                item, {"artefacts": (np.zeros(project.read(item).shape, np.uint8), LayerMetadata("drawn"))}
            )
    unpack_recording(write_ptx(tmp_path / "site.ptx", [2]), tmp_path / "output")
    assert ({"site-002.ply", "site-002.pose.txt"} <= list_visible_files(tmp_path / "output")) == is_labelled


def test_unpack_applies_frame_stride_to_ros_bag(tmp_path, cli):
    from rosbags.rosbag1 import Writer
    from rosbags.typesys import Stores, get_typestore

    typestore, type_name = get_typestore(Stores.ROS1_NOETIC), "sensor_msgs/msg/Image"
    header = typestore.types["std_msgs/msg/Header"](0, typestore.types["builtin_interfaces/msg/Time"](0, 0), "camera")
    with Writer(tmp_path / "take.bag") as bag:
        connection = bag.add_connection("/camera/depth/image_raw", type_name, typestore=typestore)
        for depth_factor in (1, 2, 3):
            pixels = (create_blocks_depth() * depth_factor).view(np.uint8).ravel()
            message = typestore.types[type_name](header, *SHAPE, "16UC1", 0, 322, pixels)
            bag.write(connection, depth_factor, typestore.serialize_ros1(message, type_name))
    cli("unpack", tmp_path / "take.bag", "--out", tmp_path / "output", "--every", 2)
    project = Project(tmp_path / "output")
    assert [project.read(item).median_depth for item in project] == pytest.approx([1, 3])
