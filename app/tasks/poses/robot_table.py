"""Poses in a robot's base frame, as a CSV table in picking order."""

import numpy as np

from scanmend.app.io.csv_table import encode_csv
from scanmend.app.tasks.poses.layer import Pose, sort_by_picking_order
from scanmend.app.tasks.poses.mesh_library import MeshLibrary

_COLUMNS = "pick_order,id,name,score,x_mm,y_mm,z_mm,qw,qx,qy,qz,rx_deg,ry_deg,rz_deg"


def encode_robot_table(poses: list[Pose], library: MeshLibrary, camera_to_robot: np.ndarray) -> bytes:
    """Encode the mesh-to-robot transform of each part in `poses`. `camera_to_robot` is 4 x 4, in metres.

    A rotation is a quaternion, and also the angles of R = Rz Ry Rx. Containers are omitted.
    """
    from scipy.spatial.transform import Rotation

    table = [_COLUMNS.split(",")]
    parts = [pose for pose in poses if not library.get_mesh(pose.object).is_container]
    for rank, pose in enumerate(sort_by_picking_order(parts, library), 1):
        transform = camera_to_robot @ pose.pose
        rotation = Rotation.from_matrix(transform[:3, :3])
        quaternion = rotation.as_quat(canonical=True, scalar_first=True)
        angles = rotation.as_euler("xyz", degrees=True, suppress_warnings=True)
        numbers = pose.effective_score, *(1000 * transform[:3, 3]), *quaternion, *angles
        name = library[pose.object].display_name
        table.append([str(rank), str(pose.id), name, *(f"{value:z.6f}" for value in numbers)])
    return encode_csv(table)
