"""Render a textured mesh to an RGBA image on the CPU."""

from typing import NamedTuple

import numpy as np

from scanmend.inference.geometry.kernels import compiled
from scanmend.inference.geometry.rasteriser import render_faces

_SUPERSAMPLING = 2
"""Samples per pixel along each axis."""


class Texture(NamedTuple):
    """Face colours, modulated by a solid pattern."""

    colours: np.ndarray
    """F x 3, from 0 to 1."""
    pattern: np.ndarray
    """8 x 8 x 8 factors of brightness, which repeat through space."""
    pitch: np.ndarray
    """Texels per unit length, along each axis."""


def render_mesh(
    triangles: np.ndarray, texture: Texture, irradiance: np.ndarray, projection: np.ndarray, image_size: int
) -> np.ndarray:
    """Render F x 3 x 3 `triangles` through a 3 x 4 `projection`. `irradiance` has one factor for each face."""
    supersampled_projection = (
        np.array(
            [[_SUPERSAMPLING, 0, (_SUPERSAMPLING - 1) / 2], [0, _SUPERSAMPLING, (_SUPERSAMPLING - 1) / 2], [0, 0, 1]]
        )
        @ projection
    )
    faces, inverse_depth = render_faces(
        triangles, supersampled_projection, (image_size * _SUPERSAMPLING, image_size * _SUPERSAMPLING)
    )
    pixel_to_pattern = np.linalg.inv(np.vstack([supersampled_projection, (0, 0, 0, 1)]))[:3] * texture.pitch[:, None]
    return _shade_pixels(
        faces, inverse_depth, pixel_to_pattern, texture.colours * (irradiance**0.7)[:, None], texture.pattern
    )


@compiled
def _shade_pixels(
    faces: np.ndarray, inverse_depth: np.ndarray, pixel_to_pattern: np.ndarray, colours: np.ndarray, pattern: np.ndarray
) -> np.ndarray:
    image_size = len(faces) // _SUPERSAMPLING
    image, texel = np.zeros((image_size, image_size, 4), np.uint8), np.empty(3, np.int64)
    for row in range(image_size):
        for column in range(image_size):
            red, green, blue, hit_count = 0.0, 0.0, 0.0, 0
            for y in range(row * _SUPERSAMPLING, (row + 1) * _SUPERSAMPLING):
                for x in range(column * _SUPERSAMPLING, (column + 1) * _SUPERSAMPLING):
                    face = faces[y, x]
                    if face < 0:
                        continue
                    for index in range(3):
                        coordinate = (
                            pixel_to_pattern[index, 0] * x + pixel_to_pattern[index, 1] * y + pixel_to_pattern[index, 2]
                        ) / inverse_depth[y, x] + pixel_to_pattern[index, 3]
                        texel[index] = int(coordinate + 1000.37) & 7
                    factor = pattern[texel[0], texel[1], texel[2]]
                    red, green = red + factor * colours[face, 0], green + factor * colours[face, 1]
                    blue, hit_count = blue + factor * colours[face, 2], hit_count + 1
            if hit_count:
                for index, value in enumerate(
                    (red / hit_count, green / hit_count, blue / hit_count, hit_count / _SUPERSAMPLING**2)
                ):
                    image[row, column, index] = min(value, 1.0) * 255
    return image
