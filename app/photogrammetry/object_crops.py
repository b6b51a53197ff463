"""High-resolution crops of the object in each photo, which also give a mesh its vertex colours."""

from typing import NamedTuple

import cv2
import numpy as np

from scanmend.app.core.image_set import ImageSet
from scanmend.app.core.photo_camera import PhotoCamera
from scanmend.app.utils.parallel import parallel_map_strict
from scanmend.inference.geometry.rasteriser import render_faces

CROP_SIZE = 512
"""Width and height of a crop in pixels: two for each voxel of the finest grid."""
_CROP_MARGIN_FACTOR = 1.12
_MIN_VISIBLE_WEIGHT = 1e-6
_BOX_MASK_THRESHOLD = 60
_DEPTH_TOLERANCE = 0.01
"""Tolerance of the visibility test, as a fraction of the mesh's largest extent."""
_VIEW_COSINE_EXPONENT = 4
_MAX_COLOUR_SOURCES = 20_000
"""Visible vertices that are searched for the colour of an occluded vertex."""


class ObjectCrop(NamedTuple):
    """An undistorted square crop around the object in one photo, S = `CROP_SIZE` pixels wide."""

    colours: np.ndarray
    """S x S x 3 uint8 RGB."""
    mask: np.ndarray
    """S x S uint8, from 0 to 255."""
    projection: np.ndarray
    """3 x 4, from the world to (column, row, 1) times depth."""
    is_outside_photo: np.ndarray
    """S x S mask of the pixels that lie outside the photo."""

    @property
    def silhouette(self) -> np.ndarray:
        """`mask`, extended over all pixels outside the photo if the object touches the photo's border."""
        is_truncated = self.mask[cv2.dilate(self.is_outside_photo.view(np.uint8), np.ones((5, 5), np.uint8)) > 0].any()
        return np.maximum(self.mask, self.is_outside_photo * np.uint8(255 * is_truncated))


def crop_object(images: ImageSet, index: int, projection: np.ndarray) -> ObjectCrop:
    """Crop image `index`, whose mask must not be empty.

    The 3 x 4 `projection`, from the world to working-resolution pixels, is used if the photo has no camera.
    """
    photo = images.photos[index]
    camera = photo.camera or PhotoCamera.from_projection(projection, photo.size)
    mask = images.get_mask(index)
    x, y, width, height = cv2.boundingRect((photo.undistort_image(mask) > _BOX_MASK_THRESHOLD).view(np.uint8))
    zoom = CROP_SIZE / (_CROP_MARGIN_FACTOR * max(width, height) + 2)
    shift = (CROP_SIZE - 1) / 2 - zoom * (x + (width - 1) / 2), (CROP_SIZE - 1) / 2 - zoom * (y + (height - 1) / 2)
    intrinsics = np.array([[zoom, 0, shift[0]], [0, zoom, shift[1]], [0, 0, 1]]) @ camera.intrinsics

    def resample(image: np.ndarray) -> np.ndarray:
        source_pixels = camera.resize_intrinsics((image.shape[1], image.shape[0])).compute_undistortion_map(
            intrinsics, (CROP_SIZE, CROP_SIZE)
        )
        return cv2.remap(image, source_pixels[..., 0], source_pixels[..., 1], cv2.INTER_LINEAR)

    read_scale = min(zoom, photo.full_size[0] / photo.size[0])
    pixels = photo.read_pixels((round(photo.size[0] * read_scale), round(photo.size[1] * read_scale)))
    return ObjectCrop(
        resample(pixels)[..., :3].copy(),
        resample(mask),
        intrinsics @ camera.pose,
        resample(np.full_like(mask, 255)) < 255,
    )


def compute_vertex_colours(
    vertices: np.ndarray, faces: np.ndarray, crops: list[ObjectCrop]
) -> tuple[np.ndarray, float]:
    """Return V x 3 uint8 colours for world-frame `vertices`, and the mean IoU of the mesh's silhouettes with the masks.

    Each of the `crops` is weighted by the cosine of its view angle. A vertex that is occluded in all of them takes the
    colour of the nearest visible vertex.
    """
    import trimesh
    from scipy.spatial import KDTree

    normals = trimesh.Trimesh(vertices, faces, process=False).vertex_normals
    triangles = vertices[faces]
    tolerance = _DEPTH_TOLERANCE * np.ptp(vertices, axis=0).max()

    def sample_colours(crop: ObjectCrop) -> tuple[np.ndarray, float]:
        inverse_depth = render_faces(triangles, crop.projection, (CROP_SIZE, CROP_SIZE))[1]
        u, v, depth = crop.projection[:, :3] @ vertices.T + crop.projection[:, 3:]
        rows, columns = np.rint(np.stack([v, u]) / depth.clip(1e-9)).clip(0, CROP_SIZE - 1).astype(int)
        to_camera = -np.linalg.solve(crop.projection[:, :3], crop.projection[:, 3]) - vertices
        view_cosines = np.einsum("ij,ij->i", normals, to_camera) / np.linalg.norm(to_camera, axis=1)
        is_interior = cv2.erode(crop.mask, np.ones((3, 3), np.uint8))[rows, columns] > 127
        is_unoccluded = inverse_depth[rows, columns] * (depth - tolerance) < 1
        weights = view_cosines.clip(0) ** _VIEW_COSINE_EXPONENT * is_interior * is_unoccluded
        silhouette, mask = (inverse_depth > 0) & ~crop.is_outside_photo, crop.mask > 127
        iou = np.count_nonzero(silhouette & mask) / max(int(np.count_nonzero(silhouette | mask)), 1)
        return np.column_stack([crop.colours[rows, columns] * weights[:, None], weights]), iou

    sums = np.zeros((len(vertices), 4))
    ious = []
    for weighted, iou in parallel_map_strict(sample_colours, crops):
        sums += weighted
        ious.append(iou)
    is_visible = sums[:, 3] > _MIN_VISIBLE_WEIGHT
    colours = sums[:, :3] / sums[:, 3:].clip(_MIN_VISIBLE_WEIGHT)
    if is_visible.any() and not is_visible.all():
        source_indices = np.flatnonzero(is_visible)[:: np.count_nonzero(is_visible) // _MAX_COLOUR_SOURCES + 1]
        colours[~is_visible] = colours[
            source_indices[KDTree(vertices[source_indices]).query(vertices[~is_visible], eps=0.5)[1]]
        ]
    return np.rint(colours).astype(np.uint8), float(np.mean(ious))
