"""The camera models that COLMAP and nerfstudio share."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from scanmend.app.core.distortion import DISTORTION_TERMS
from scanmend.app.core.photo_camera import PhotoCamera

CAMERA_MODELS = {
    "SIMPLE_PINHOLE": "f cx cy",
    "PINHOLE": "fx fy cx cy",
    "SIMPLE_RADIAL": "f cx cy k1",
    "RADIAL": "f cx cy k1 k2",
    "OPENCV": "fx fy cx cy k1 k2 p1 p2",
    "FULL_OPENCV": "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6",
}
"""The parameters of each supported model."""


def get_parameter_names(model: str) -> list[str]:
    """Return the parameter names of `model` in COLMAP's order. Raise `ValueError` if it is unsupported."""
    if model.upper() not in CAMERA_MODELS:
        raise ValueError(f"the camera model {model} is not one of {', '.join(CAMERA_MODELS)}; undistort the photos")
    return CAMERA_MODELS[model.upper()].split()


def create_camera(parameters: Mapping[str, Any], pose: np.ndarray, size: tuple[float, float]) -> PhotoCamera:
    """Make a camera from COLMAP's or NeRF's named `parameters`, which put the first pixel's centre at (0.5, 0.5)."""
    fx = parameters.get("fx") or parameters["f"]
    fy = parameters.get("fy", fx)
    cx = parameters.get("cx", size[0] / 2) - 0.5
    cy = parameters.get("cy", size[1] / 2) - 0.5
    intrinsics = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], float)
    distortion = np.array([parameters.get(name, 0) for name in DISTORTION_TERMS], float)
    return PhotoCamera(intrinsics, pose, size, distortion)


def encode_parameters(camera: PhotoCamera) -> tuple[str, list[float]]:
    """Return the simplest model that represents `camera`, and its parameters. Any skew is dropped."""
    (fx, _, cx), (_, fy, cy), _ = camera.intrinsics.tolist()
    terms = dict(zip(DISTORTION_TERMS, camera.distortion.tolist(), strict=True))
    values = {"fx": fx, "fy": fy, "cx": cx + 0.5, "cy": cy + 0.5} | terms
    nonzero_terms = {name for name, value in terms.items() if value}
    model = next(
        model for model in ("PINHOLE", "OPENCV", "FULL_OPENCV") if nonzero_terms <= {*get_parameter_names(model)}
    )
    return model, [values[name] for name in get_parameter_names(model)]
