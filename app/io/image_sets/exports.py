"""Export the voxels, surface meshes and masks of image sets."""

from dataclasses import dataclass
from pathlib import PurePosixPath

import cv2
import numpy as np

from scanmend.app.core.image_set import ImageSet
from scanmend.app.core.layer_types import VOXELS
from scanmend.app.core.mesh_cleanup import DEFAULT_MESH_OPTIONS, IndexedMesh, MeshOptions, clean_mesh
from scanmend.app.core.voxel_grid import UNIT_CUBE, compute_voxel_centres, get_grid_bounds
from scanmend.app.core.voxel_surface import extract_manifold_surface
from scanmend.app.io.hdf5_file import create_hdf5_file
from scanmend.app.io.images import encode_png
from scanmend.app.io.labels.entries import ExportContext, Layers
from scanmend.app.io.meshes.binvox import encode_binvox
from scanmend.app.io.meshes.triangles import encode_mesh
from scanmend.app.io.scans.grids import encode_npy

VERSION = 1


@dataclass(frozen=True, eq=False)
class ImageSetEntry:
    """An image set with the layers to write."""

    stem: str
    image_set: ImageSet
    layers: Layers
    is_only_entry: bool = False
    """Whether the project has no other image set."""
    mesh_options: MeshOptions = DEFAULT_MESH_OPTIONS


def write_binvox(entry: ImageSetEntry, output: ExportContext) -> None:
    """Write the voxels as `STEM.binvox`, with their world bounds."""
    values, metadata = entry.layers[VOXELS.name]
    output.write_file(f"{entry.stem}.binvox", encode_binvox(values, get_grid_bounds(metadata) or UNIT_CUBE))


def write_npy(entry: ImageSetEntry, output: ExportContext) -> None:
    """Write the voxels as a boolean N x N x N array in `STEM.npy`."""
    output.write_file(f"{entry.stem}.npy", encode_npy(entry.layers[VOXELS.name][0] > 0))


def write_surface(suffix: str, entry: ImageSetEntry, output: ExportContext) -> None:
    """Write the voxels' surface in world coordinates, in the mesh format `suffix`."""
    values, metadata = entry.layers[VOXELS.name]
    if not values.any():
        output.add_note_if(True, f"{entry.image_set.name} has no occupied voxel, and so no mesh.")
        return
    corners, faces = extract_manifold_surface(values, smooth=output.smooth or entry.mesh_options.smooth_iterations > 0)
    vertices = compute_voxel_centres(corners, get_grid_bounds(metadata) or UNIT_CUBE, len(values))
    mesh, notes = clean_mesh(IndexedMesh(vertices, faces), entry.mesh_options)
    for note in notes:
        output.add_note_if(True, f"{entry.image_set.name}: {note}")
    output.write_file(f"{entry.stem}.{suffix}", encode_mesh(suffix, mesh.vertices, mesh.faces))


def write_foregrounds(entry: ImageSetEntry, output: ExportContext) -> None:
    """Write each photo's mask at full size, as `STEM/PHOTO.foreground.png`."""
    for index, photo in enumerate(entry.image_set.photos):
        mask = cv2.resize(entry.image_set.get_mask(index), photo.full_size) > 127
        output.write_file(
            f"{entry.stem}/{PurePosixPath(photo.name).with_suffix('')}.foreground.png", encode_png(mask * np.uint8(255))
        )


def write_hdf5(entry: ImageSetEntry, output: ExportContext) -> None:
    """Write the voxels, and the undistorted photos with their projections, as `STEM.voxels.h5`."""
    image_set, (values, metadata) = entry.image_set, entry.layers[VOXELS.name]
    with (
        output.transaction.stage_file(f"{entry.stem}.voxels.h5") as staging_path,
        create_hdf5_file(staging_path) as (file, check_for_write_error),
    ):
        bounds = get_grid_bounds(metadata) or UNIT_CUBE
        file.attrs.update(version=VERSION, centre=bounds.centre, side=bounds.side)
        if image_set.has_cameras and image_set.camera_warnings:
            file.attrs["camera_warnings"] = "\n".join(image_set.camera_warnings).encode(errors="replace").decode()
        file.create_dataset(VOXELS.name, data=(values > 0).view(np.uint8), compression="gzip")
        for index, photo in enumerate(image_set.photos):
            view = file.create_dataset(f"pictures/{index:03d}", data=image_set.get_image(index), compression="gzip")
            view.attrs["name"] = photo.name
            if photo.camera:
                view.attrs["projection"] = photo.camera.projection
            check_for_write_error()
