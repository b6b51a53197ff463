"""Calibration files that describe a whole device, and so give a camera only once the image's size is known."""

from typing import Any

from scanmend.app.core.camera import Camera
from scanmend.app.io.cameras.calibration_fields import Calibration

_KINECT_MODES = {
    (576, 640): ("Depth", 1024, 1024, 192, 180),
    (288, 320): ("Depth", 512, 512, 96, 90),
    (512, 512): ("Depth", 512, 512, 0, 0),
    (1024, 1024): ("Depth", 1024, 1024, 0, 0),
    (720, 1280): ("PhotoVideo", 1280, 960, 0, 120),
    (1080, 1920): ("PhotoVideo", 1920, 1440, 0, 180),
    (1440, 2560): ("PhotoVideo", 2560, 1920, 0, 240),
    (1536, 2048): ("PhotoVideo", 2048, 1536, 0, 0),
    (2160, 3840): ("PhotoVideo", 3840, 2880, 0, 360),
    (3072, 4096): ("PhotoVideo", 4096, 3072, 0, 0),
}
"""Maps an image's (height, width) to its camera, the binned sensor's width and height, and the crop's left and top.
Depth with the size of a colour mode has been registered to the colour camera."""


def parse_azure_kinect(content: dict[str, Any], shape: tuple[int, ...] | None) -> Calibration:
    """Parse an Azure Kinect calibration, whose principal point and focal lengths are fractions of the sensor size."""
    if shape is None or (mode := _KINECT_MODES.get((shape[0], shape[1]))) is None:
        raise ValueError(f"no mode of the Azure Kinect calibration has the scan's shape {shape}")
    purpose, width, height, left, top = mode
    cameras = {camera["Purpose"]: camera for camera in content["CalibrationInformation"]["Cameras"]}
    parameters = cameras[f"CALIBRATION_CameraPurpose{purpose}"]["Intrinsics"]["ModelParameters"]
    cx, cy, fx, fy, k1, k2, k3, k4, k5, k6, _, _, p2, p1 = [*parameters, *[0.0] * 10][:14]
    distortion = k1, k2, p1, p2, k3, k4, k5, k6
    camera = Camera(fx * width, fy * height, cx * width - left - 0.5, cy * height - top - 0.5, distortion)
    return Calibration(camera, (shape[0], shape[1]), rectified=camera.pinhole)


def parse_realsense_table(content: dict[str, Any], shape: tuple[int, ...] | None) -> Calibration:
    """Parse the RealSense Viewer's calibration data, which list `rectified.N.fx` and so on for each resolution."""
    for prefix in (
        key.removesuffix("width") for key in content if key.startswith("rectified.") and key.endswith(".width")
    ):
        mode_shape = int(content[prefix + "height"]), int(content[prefix + "width"])
        if mode_shape == shape:
            parameters = [float(content[prefix + name]) for name in ("fx", "fy", "ppx", "ppy")]
            return Calibration(Camera.from_parameters(parameters), mode_shape)
    raise ValueError(f"the RealSense calibration lists no resolution with the scan's shape {shape}")
