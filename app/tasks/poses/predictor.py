"""The `poses` model: a search for the meshes of a library in a scan, without training."""

import numpy as np

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.scan import Scan
from scanmend.app.tasks.poses.layer import Pose
from scanmend.app.tasks.poses.mesh_library import CadMesh, MeshLibrary
from scanmend.app.tasks.poses.prediction import PosePrediction
from scanmend.app.tasks.prediction_options import SupportsPredict
from scanmend.app.utils.parallel import parallel_map_strict

_MAX_EXTENT_RATIO = 5
"""A mesh that is longer than this multiple of the scan's width is in the wrong unit."""
_MIN_EXTENT_PIXELS = 4
"""A shorter mesh is undetectable."""


def estimate_poses(
    scan: Scan,
    library: MeshLibrary,
    part_model: SupportsPredict,
    threshold: float,
    excluded_mask: np.ndarray | None = None,
) -> PosePrediction:
    """Find the meshes of `library` among the segments of `part_model`, ignoring the H x W `excluded_mask`."""
    from scanmend.app.tasks.poses.observation import build_observation, choose_stride
    from scanmend.inference.poses.finder import find_poses

    scan.require_camera("Finding poses")
    meshes = select_detectable_meshes(scan, library) if scan.valid.any() else []
    if not meshes:
        return PosePrediction.from_poses(scan, library, [], threshold)
    diameters = list(parallel_map_strict(lambda mesh: mesh.template.diameter, meshes))
    observation = build_observation(scan, part_model, excluded_mask, choose_stride(scan, min(diameters)))
    # A container surrounds its parts, so the two do not compete for points.
    groups = [[mesh for mesh in meshes if mesh.is_container == is_container] for is_container in (False, True)]
    poses = [
        Pose(group[hypothesis.mesh_index].name, hypothesis.pose, score=hypothesis.score)
        for group in filter(None, groups)
        for hypothesis in find_poses([mesh.template for mesh in group], observation)
    ]
    return PosePrediction.from_poses(scan, library, poses, threshold)


def select_detectable_meshes(scan: Scan, library: MeshLibrary) -> list[CadMesh]:
    """Return the enabled meshes of `library` that `scan` resolves. Raise `ScanmendError` for an absurd size."""
    scan_width = max(scan.shape) * scan.point_spacing
    extents = {mesh: float(mesh.box.size[0]) for mesh in library.list_enabled_meshes()}
    if not extents:
        return []
    largest = max(extents, key=extents.__getitem__)
    detectable_meshes = [mesh for mesh, extent in extents.items() if extent > _MIN_EXTENT_PIXELS * scan.point_spacing]
    if extents[largest] > _MAX_EXTENT_RATIO * scan_width or not detectable_meshes:
        adjective = "large" if detectable_meshes else "small"
        raise ScanmendError(
            f"{largest.path} is {1000 * extents[largest]:,.1f} mm long, which is far too {adjective} for a scan "
            f"that is {1000 * scan_width:,.0f} mm wide. Save the mesh in millimetres or metres, and check the "
            "scan's unit."
        )
    return detectable_meshes
