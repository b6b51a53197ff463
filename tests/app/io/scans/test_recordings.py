import numpy as np
import pytest
from rosbags.rosbag1 import Writer
from rosbags.typesys import Stores, get_typestore
from scenes import CAMERA, SHAPE, create_blocks_depth

from scanmend import Camera, Project
from scanmend.app.workflows.unpack import unpack_recording

TYPESTORE = get_typestore(Stores.ROS1_NOETIC)
COLOR_CAMERA = Camera(260, 261, 79, 62)
SENSOR = "/device_0/sensor_0"


def make_message(type_name, *fields):
    return TYPESTORE.types[type_name](*fields)


def make_header(frame_id, seconds):
    stamp = make_message("builtin_interfaces/msg/Time", int(seconds), round(seconds % 1 * 1e9))
    return make_message("std_msgs/msg/Header", 0, stamp, frame_id)


def make_image(pixels, encoding, frame_id, seconds=1):
    content = pixels.view(np.uint8).ravel()
    header = make_header(frame_id, seconds)
    return make_message("sensor_msgs/msg/Image", header, *pixels.shape[:2], encoding, 0, pixels[0].nbytes, content)


def make_camera_info(camera, frame_id):
    roi = make_message("sensor_msgs/msg/RegionOfInterest", 0, 0, 0, 0, False)
    projection = np.column_stack([camera.matrix, np.zeros(3)])
    arrays = (np.ravel(array).astype(float) for array in (camera.distortion, camera.matrix, np.eye(3), projection))
    return make_message("sensor_msgs/msg/CameraInfo", make_header(frame_id, 1), *SHAPE, "plumb_bob", *arrays, 0, 0, roi)


def unpack_messages(directory, messages):
    """Write (topic, message) pairs to a bag at 10 ms intervals, and return its unpacked scans."""
    with Writer(directory / "take.bag") as writer:
        types = {topic: message.__msgtype__ for topic, message in messages}
        connections = {topic: writer.add_connection(topic, types[topic], typestore=TYPESTORE) for topic in types}
        for index, (topic, message) in enumerate(messages, 100):
            writer.write(connections[topic], index * 10**7, TYPESTORE.serialize_ros1(message, types[topic]))
    unpack_recording(directory / "take.bag", directory / "scans")
    project = Project(directory / "scans")
    return [project.read(item) for item in project]


@pytest.mark.parametrize("has_camera_info", [True, False])
@pytest.mark.parametrize("option", ["Depth_Units", "Depth Units"])
def test_unpack_follows_depth_units(tmp_path, option, has_camera_info):
    messages = [(f"{SENSOR}/Depth_0/info/camera_info", make_camera_info(CAMERA, ""))] * has_camera_info
    messages.append((f"/device_1/sensor_0/option/{option}/value", make_message("std_msgs/msg/Float32", 0.5)))
    for unit in (0.00025, 0.0001):
        messages.append((f"{SENSOR}/option/{option}/value", make_message("std_msgs/msg/Float32", unit)))
        messages.append((f"{SENSOR}/Depth_0/image/data", make_image(create_blocks_depth(), "mono16", "0")))
    assert [scan.median_depth for scan in unpack_messages(tmp_path, messages)] == pytest.approx([0.25, 0.1])


@pytest.mark.parametrize(
    ("topic", "frame_id", "expected"),
    [
        ("/left/depth/image_rect_raw", "left_depth", CAMERA),
        ("/left/aligned_depth_to_color/image_raw", "left_color", COLOR_CAMERA),
        ("/left/aligned_depth_to_color/image_raw", "", COLOR_CAMERA),
        ("/left/depth_registered/image_raw", "", COLOR_CAMERA),
        ("/left/depth/image_raw", "left_color", COLOR_CAMERA),
    ],
)
def test_unpack_selects_camera_of_optical_frame(tmp_path, topic, frame_id, expected):
    messages = [
        ("/back/color/camera_info", make_camera_info(Camera(90, 90, 80, 60), "back_color")),
        ("/left/depth/camera_info", make_camera_info(CAMERA, "left_depth")),
        ("/left/color/camera_info", make_camera_info(COLOR_CAMERA, "left_color")),
        (topic, make_image(create_blocks_depth(), "16UC1", frame_id)),
    ]
    assert [scan.camera for scan in unpack_messages(tmp_path, messages)] == [expected]


def test_unpack_gives_aligned_depth_no_depth_camera(tmp_path):
    messages = [
        ("/camera/depth/camera_info", make_camera_info(CAMERA, "depth")),
        ("/camera/aligned_depth_to_color/image_raw", make_image(create_blocks_depth(), "16UC1", "color")),
    ]
    assert unpack_messages(tmp_path, messages)[0].camera == Camera.from_focal_length(SHAPE, max(SHAPE))


def test_unpack_keeps_distortion_of_raw_topic_only(tmp_path):
    camera = Camera(*CAMERA.parameters, (-0.2, 0.1, 0, 0, 0))
    messages = [("/camera/depth/camera_info", make_camera_info(camera, "depth"))]
    messages += [
        (f"/camera/depth/image_{kind}", make_image(create_blocks_depth(), "16UC1", "depth")) for kind in ("raw", "rect")
    ]
    assert [scan.camera for scan in unpack_messages(tmp_path, messages)] == [camera, CAMERA]


def test_unpack_pairs_color_by_capture_time(tmp_path):
    depth_topic = "/camera/aligned_depth_to_color/image_raw"
    messages = [
        (depth_topic, make_image(create_blocks_depth(), "16UC1", "color", seconds)) for seconds in (1.0, 1.1, 1.2)
    ]
    for red, seconds in ((10, 1.005), (20, 1.105)):
        pixels = np.full((*SHAPE, 3), (0, 0, red), np.uint8)
        messages.append(("/camera/color/image_raw", make_image(pixels, "bgr8", "color", seconds)))
    first, second, third = (scan.picture for scan in unpack_messages(tmp_path, messages))
    assert (first[0, 0].tolist(), second[0, 0].tolist(), third) == ([10, 0, 0], [20, 0, 0], None)


def test_unpack_omits_unaligned_color(tmp_path):
    messages = [
        ("/device_0/sensor_1/Color_0/image/data", make_image(np.zeros((*SHAPE, 3), np.uint8), "rgb8", "0")),
        (f"{SENSOR}/Depth_0/image/data", make_image(create_blocks_depth(), "mono16", "0")),
    ]
    assert unpack_messages(tmp_path, messages)[0].picture is None
