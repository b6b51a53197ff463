"""Reconstruction of a coloured, watertight mesh from an image set. Distance fields are in voxels, negative inside."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.image_set import ImageSet
from scanmend.app.core.labels import Labels
from scanmend.app.core.mesh_cleanup import DEFAULT_MESH_OPTIONS, IndexedMesh, MeshOptions, clean_mesh
from scanmend.app.core.voxel_grid import compute_voxel_centres, resample_grid
from scanmend.app.core.voxel_surface import extract_isosurface
from scanmend.app.io.sam_weights import SamUnavailableError, find_sam, load_sam
from scanmend.app.photogrammetry.object_crops import ObjectCrop, compute_vertex_colours, crop_object
from scanmend.app.photogrammetry.preprocessing import preprocess_image_set
from scanmend.app.photogrammetry.stereo_refinement import MIN_STEREO_PHOTO_COUNT, refine_distance_field
from scanmend.app.photogrammetry.upright import estimate_upright_axes
from scanmend.app.tasks.prediction_options import SupportsPredict
from scanmend.app.tasks.voxels.corrections import VoxelCorrections, find_corrections
from scanmend.app.tasks.voxels.prediction import VoxelPrediction
from scanmend.app.utils.parallel import parallel_map_strict
from scanmend.app.utils.progress import ProgressCallback, begin_stage, ignore_progress, name_stage
from scanmend.inference.sam.model import Sam
from scanmend.inference.stereo import fusion
from scanmend.inference.voxels.views import GridBounds

_Y_UP_TO_Z_UP = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])


@dataclass(frozen=True, kw_only=True)
class MeshingConfig:
    """Parameters of the surface reconstruction. Distances are in voxels."""

    search_bounds_factor: float = 1.5
    """The edge length of the volume that is searched for the visual hull, relative to the predicted bounds."""
    search_resolution: int = 64
    max_search_distance: float = 0.9
    """A search voxel nearer than this to the hull is inside the refined bounds."""
    mask_tolerance_ratio: float = 0.01
    """The tolerated error of a single mask, as a fraction of the grid's edge length."""
    max_hull_distance: float = 0.5
    """The hull is empty if no voxel is nearer to it than this."""
    min_prior_probability: float = 0.05
    """Where stereo matching has no data, the hull is solid unless the model's probability is below this."""
    model_bounds_factor: float = 1.1
    """Without stereo matching, the edge length of the grid relative to the predicted bounds."""
    max_model_resolution: int = 128
    """Without stereo matching, a finer grid adds no detail."""
    smoothing_ratio: float = 0.01
    """Without stereo matching, the Gaussian sigma as a fraction of the grid's edge length."""
    min_interior_distance: float = 0.1
    """The field is empty if no voxel is further inside the surface than this."""
    min_iou_exact_cameras: float = 0.7
    min_iou_estimated_cameras: float = 0.35
    """A mesh is rejected if the IoU of its silhouettes with the masks is lower."""


DEFAULT_MESHING_CONFIG = MeshingConfig()


@dataclass(frozen=True, eq=False)
class ColouredMesh:
    """The surface that is reconstructed from an image set."""

    vertices: np.ndarray
    """V x 3, in the cameras' world frame."""
    faces: np.ndarray
    """F x 3 vertex indices, anticlockwise from outside."""
    colours: np.ndarray
    """V x 3 uint8 RGB."""
    axes: np.ndarray
    """3 x 3. Its columns are the object's right, up and front directions."""
    notes: tuple[str, ...]
    """Messages on how the cameras and the surface were computed."""
    camera_warnings: tuple[str, ...] = ()
    """Those of `notes` that say why the cameras may be wrong."""

    def prepare_export(self, path: Path, *, size: float | None, upright: bool) -> ColouredMesh:
        """Return the mesh scaled so that its largest extent along `axes` is `size`, if given.

        If `upright`, its base is centred on the origin. Up is then Y if `path` is a GLB file, as glTF specifies, and
        otherwise Z, as slicers expect.
        """
        vertices = self.vertices * (size / np.ptp(self.vertices @ self.axes, axis=0).max() if size else 1)
        if not upright:
            return replace(self, vertices=vertices)
        axes = np.eye(3) if path.suffix.lower() == ".glb" else _Y_UP_TO_Z_UP
        vertices = vertices @ self.axes
        base_centre = (vertices.min(axis=0) + vertices.max(axis=0)) / 2
        base_centre[1] = vertices[:, 1].min()
        return replace(self, vertices=(vertices - base_centre) @ axes.T, axes=axes)


def build_coloured_mesh(
    image_set: ImageSet,
    model: SupportsPredict,
    labels: Labels | None = None,
    *,
    resolution: int = 256,
    keep_largest: bool = False,
    mesh_options: MeshOptions = DEFAULT_MESH_OPTIONS,
    allow_download: bool = True,
    progress_callback: ProgressCallback = ignore_progress,
    config: MeshingConfig = DEFAULT_MESHING_CONFIG,
) -> ColouredMesh:
    """Reconstruct `image_set` with the voxel `model`, refined by stereo at `resolution` if there are enough images.

    Corrections of the voxel layer in `labels` override the reconstruction. `keep_largest` retains only the largest
    connected component, and `mesh_options` sets the smoothing and decimation. A cluttered background is segmented with
    SAM if it is cached or `allow_download` can fetch it.
    """
    image_set = preprocess_image_set(image_set, progress_callback, partial(_try_load_sam, allow_download))
    begin_stage(progress_callback, "Predicting the voxels")
    prediction = model.predict(image_set)
    assert isinstance(prediction, VoxelPrediction)
    if not prediction.cameras:
        raise ScanmendError(f"The model {model.name} predicts no cameras, so its result cannot be coloured or refined.")
    crops = _crop_masked_images(image_set, prediction, name_stage(progress_callback, "Cropping the photos"))
    corrections = find_corrections(labels, prediction) if labels else None

    if prediction.has_exact_cameras and len(crops) >= MIN_STEREO_PHOTO_COUNT:
        begin_stage(progress_callback, "Carving the visual hull")
        bounds = _estimate_hull_bounds(image_set.name, crops, prediction.cube, corrections, config)
        hull_field = _compute_hull_field(crops, bounds, resolution, config.mask_tolerance_ratio * resolution)
        if hull_field[::2, ::2, ::2].min() > config.max_hull_distance:
            raise _create_inconsistent_masks_error(image_set.name)
        prior = np.maximum(_convert_to_field(prediction, config.min_prior_probability, bounds, resolution), hull_field)
        field = refine_distance_field(
            crops, hull_field, prior, bounds, name_stage(progress_callback, "Matching the photos")
        )
        del hull_field, prior  # each is as large as the field
        note = f"surface: matched between {len(crops)} images, on a grid of {resolution}³"
    else:
        field, bounds = _compute_model_field(crops, prediction, min(resolution, config.max_model_resolution), config)
        note = f"surface: the model's estimate, as matching requires {MIN_STEREO_PHOTO_COUNT} images with exact cameras"
    if corrections:
        field, note = corrections.apply_to_field(field, bounds), f"{note}, with the corrected voxels"
    if field.min() > -config.min_interior_distance:
        raise _create_inconsistent_masks_error(image_set.name)

    begin_stage(progress_callback, "Extracting the surface")
    _fill_cavities(field)
    grid_vertices, faces = extract_isosurface(field)
    vertices = compute_voxel_centres(grid_vertices, bounds, len(field))
    begin_stage(progress_callback, "Colouring the surface")
    colours, iou = compute_vertex_colours(vertices, faces, crops)
    min_iou = config.min_iou_exact_cameras if prediction.has_exact_cameras else config.min_iou_estimated_cameras
    if not corrections and iou < min_iou:
        raise _create_inconsistent_masks_error(image_set.name)
    axes = estimate_upright_axes(np.stack([crop.projection for crop in crops]))
    begin_stage(progress_callback, "Cleaning the mesh")
    mesh, cleanup_notes = clean_mesh(IndexedMesh(vertices, faces, colours), mesh_options, keep_largest=keep_largest)
    assert mesh.colours is not None
    notes = (*prediction.notes, note, *cleanup_notes)
    return ColouredMesh(mesh.vertices, mesh.faces, mesh.colours, axes, notes, prediction.camera_warnings)


def _try_load_sam(allow_download: bool) -> Sam | None:
    try:
        return load_sam() if allow_download or find_sam() else None
    except SamUnavailableError:
        return None


def _create_inconsistent_masks_error(set_name: str) -> ScanmendError:
    return ScanmendError(
        f"No single solid fits the masks of {set_name}. Either the masks show different objects, or the cameras are "
        "wrong. Click the object in one image to mask it, and do not move it between images."
    )


def _crop_masked_images(
    image_set: ImageSet, prediction: VoxelPrediction, progress_callback: ProgressCallback
) -> list[ObjectCrop]:
    """Crop the object from each active image that has a camera and a non-empty mask."""
    cameras = prediction.cameras
    indices = [
        index for index in image_set.active_indices if index in cameras and image_set.get_mask(index).max() > 127
    ]
    crops = parallel_map_strict(lambda index: crop_object(image_set, index, cameras[index]), indices)
    return list(progress_callback(crops, len(indices)))


def _compute_hull_field(
    crops: list[ObjectCrop], bounds: GridBounds, resolution: int, tolerance: float = 0
) -> np.ndarray:
    """Return the distance field of the visual hull of `crops`. One mask can be wrong by `tolerance` voxels."""
    projections = [fusion.make_voxel_projection(crop.projection, bounds, resolution) for crop in crops]
    return fusion.compute_hull_field([crop.silhouette for crop in crops], projections, resolution, tolerance)


def _convert_to_field(prediction: VoxelPrediction, threshold: float, bounds: GridBounds, resolution: int) -> np.ndarray:
    """Return a truncated field within `bounds` that is negative where the probability exceeds `threshold`."""
    scale = np.float32(fusion.TRUNCATION_VOXELS / threshold)
    field = (threshold - resample_grid(prediction.probability, prediction.cube, bounds, resolution)) * scale
    return field.clip(-fusion.TRUNCATION_VOXELS, fusion.TRUNCATION_VOXELS, out=field)


def _estimate_hull_bounds(
    set_name: str,
    crops: list[ObjectCrop],
    predicted_bounds: GridBounds,
    corrections: VoxelCorrections | None,
    config: MeshingConfig,
) -> GridBounds:
    """Return the bounds of the visual hull of `crops` and of the voxels that `corrections` add."""
    resolution = config.search_resolution
    search_bounds = GridBounds(predicted_bounds.centre, config.search_bounds_factor * predicted_bounds.side)
    voxels = np.argwhere(_compute_hull_field(crops, search_bounds, resolution) < config.max_search_distance)
    if not len(voxels):
        raise _create_inconsistent_masks_error(set_name)
    points = compute_voxel_centres(voxels, search_bounds, resolution)
    if corrections:
        points = np.concatenate([points, corrections.list_added_corners()])
    lower, upper = points.min(axis=0), points.max(axis=0)
    return GridBounds((lower + upper) / 2, float((upper - lower).max()) + 2 * search_bounds.side / resolution)


def _compute_model_field(
    crops: list[ObjectCrop], prediction: VoxelPrediction, resolution: int, config: MeshingConfig
) -> tuple[np.ndarray, GridBounds]:
    """Return the smoothed field of `prediction`, intersected with the hull if its cameras are exact, and its bounds."""
    bounds = GridBounds(prediction.cube.centre, config.model_bounds_factor * prediction.cube.side)
    field = _convert_to_field(prediction, prediction.threshold, bounds, resolution)
    field = ndimage.gaussian_filter(field, config.smoothing_ratio * resolution)
    if prediction.has_exact_cameras:
        field = np.maximum(field, _compute_hull_field(crops, bounds, resolution))
    return field, bounds


def _fill_cavities(field: np.ndarray) -> None:
    """Fill, in place, the enclosed empty regions of `field`, which no camera can have observed."""
    empty_region_ids = ndimage.label(np.pad(field >= 0, 1, constant_values=True))[0]
    field[empty_region_ids[1:-1, 1:-1, 1:-1] > 1] = -1
