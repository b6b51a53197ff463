"""Export of an image set's cameras, which are recovered first if it has none."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.photo import Photo
from scanmend.app.core.photo_camera import PhotoCamera
from scanmend.app.io.cameras.colmap import encode_colmap
from scanmend.app.io.image_sets.exports import ImageSetEntry
from scanmend.app.io.labels.entries import ExportContext
from scanmend.app.photogrammetry.preprocessing import ensure_cameras


def write_colmap(entry: ImageSetEntry, output: ExportContext) -> None:
    """Write a COLMAP text model for the stored images of `entry`, in a subdirectory unless it is the only entry."""
    image_set = ensure_cameras(entry.image_set)
    if not image_set.has_cameras:
        reason = "; ".join(image_set.camera_warnings) or "recovery requires six or more images of 200 pixels or more"
        raise ScanmendError(f"No cameras could be recovered for {image_set.name}: {reason}.", path=Path(image_set.name))
    for note in image_set.notes:
        output.add_note_if(True, f"{image_set.name}: {note}")
    cameras = {photo.name: _undo_exif_orientation(photo, photo.camera) for photo in image_set.photos if photo.camera}
    for file_name, content in encode_colmap(cameras, image_set.camera_warnings).items():
        output.write_file(file_name if entry.is_only_entry else f"{entry.stem}/{file_name}", content)


def _undo_exif_orientation(photo: Photo, camera: PhotoCamera) -> PhotoCamera:
    """Return `camera` rolled to match the stored pixels of `photo`, because COLMAP ignores the EXIF orientation."""
    camera = camera.resize_intrinsics(photo.full_size)
    intrinsics = np.linalg.inv(photo.compute_upright_transform(photo.full_size)) @ camera.intrinsics
    roll = np.eye(3)
    roll[:2, :2] = np.rint(intrinsics[:2, :2] / camera.focal_length)
    if np.linalg.det(roll) < 0:
        raise ScanmendError(f"{photo.name} has a mirrored EXIF orientation, which a COLMAP camera cannot represent.")
    return replace(camera, intrinsics=intrinsics @ roll.T, pose=roll @ camera.pose, size=photo.stored_size)
