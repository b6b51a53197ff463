"""Rigid-body simulation of dropped parts, with MuJoCo."""

from dataclasses import replace

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from scanmend.app.simulation.containers import Bin
from scanmend.app.simulation.part_library import SceneMesh

_TIMESTEP = 0.016
_MAX_STEPS = 220
_STEPS_PER_CHECK = 5
_MAX_SUBSTEP_COUNT = 27
_UNSTABLE_SPEED = 200
_RESTING_SPEED = 0.08
"""Speeds are in part lengths or radians per second."""
_VELOCITY_DAMPING = 0.9
_HEIGHT_MAP_SIZE = 48

mujoco.set_mju_user_warning(lambda _: None)  # the default handler writes a log file into the working directory


def drop_parts(
    parts: list[SceneMesh],
    fixed_parts: list[SceneMesh],
    half_extents: np.ndarray,
    container: Bin | None,
    rng: np.random.Generator,
) -> list[SceneMesh]:
    """Drop `parts` over the x and y `half_extents`, and return them with their resting poses.

    They collide with the plane z = 0, the walls of `container`, `fixed_parts` and each other.
    """
    if not parts:
        return []
    # With the mean part length as the unit, one timestep suits parts of any size.
    length_unit = float(np.mean([part.extents.max() for part in parts]))
    spec = mujoco.MjSpec()
    spec.memory = 1 << 26
    spec.option.timestep = _TIMESTEP
    spec.option.iterations = 20
    spec.option.tolerance = 1e-4
    spec.option.solver = mujoco.mjtSolver.mjSOL_CG
    spec.default.joint.armature = 0.002  # keeps thin parts from spinning up
    spec.option.ccd_tolerance = 1e-3
    spec.default.geom.friction = (0.35, 0.005, 0.0001)
    spec.default.geom.solref = (2.2 * _TIMESTEP, 1)
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1))
    if container:
        for axis, sign in ((0, 1), (0, -1), (1, 1), (1, -1)):
            outward = np.eye(3)[axis] * sign
            wall_position = (
                outward
                * (container.half_extents[axis] + 0.2 * container.fillet_radius - 0.15 * container.corner_radius)
                / length_unit
            )
            normal = -outward * container.height + (0, 0, 0.6 * container.wall_overhang)
            rotation = Rotation.align_vectors(normal, (0, 0, 1))[0].as_quat(scalar_first=True)
            spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1), pos=wall_position, quat=rotation)

    height_map = np.zeros((_HEIGHT_MAP_SIZE, _HEIGHT_MAP_SIZE))
    for index, part in enumerate([*fixed_parts, *parts]):
        hull_vertices = part.compute_collision_hull() - part.centre
        if index < len(fixed_parts):
            rotation, position = Rotation.from_matrix(part.pose[:3, :3]), part.pose[:3] @ (*part.centre, 1)
            _raise_height_map(height_map, rotation.apply(hull_vertices) + position, half_extents)
        else:
            rotation, position = _sample_release_pose(hull_vertices, height_map, half_extents, rng)
        spec.add_mesh(name=str(index), uservert=(hull_vertices / length_unit).ravel())
        body = spec.worldbody.add_body(pos=position / length_unit, quat=rotation.as_quat(scalar_first=True))
        body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=str(index), mass=1)
        if index >= len(fixed_parts):
            body.add_joint(type=mujoco.mjtJoint.mjJNT_FREE)

    model = spec.compile()
    resting_parts = []
    for part, joint in zip(parts, _simulate_until_rest(model).reshape(-1, 7), strict=True):
        pose = np.eye(4)
        pose[:3, :3] = Rotation.from_quat(joint[3:], scalar_first=True).as_matrix()
        pose[:3, 3] = joint[:3] * length_unit - pose[:3, :3] @ part.centre
        resting_parts.append(replace(part, pose=pose))
    return resting_parts


def _simulate_until_rest(model: mujoco.MjModel, substep_count: int = 1) -> np.ndarray:
    """Return the joint positions at rest. An unstable run restarts with a shorter timestep."""
    model.opt.timestep = _TIMESTEP / substep_count
    state = mujoco.MjData(model)
    for _ in range(_MAX_STEPS // _STEPS_PER_CHECK):
        mujoco.mj_step(model, state, _STEPS_PER_CHECK * substep_count)
        if substep_count < _MAX_SUBSTEP_COUNT and (
            state.warning.number.any() or np.abs(state.qvel).max() > _UNSTABLE_SPEED
        ):
            return _simulate_until_rest(model, 3 * substep_count)
        state.qvel *= _VELOCITY_DAMPING
        if state.time > 0.5 and np.abs(state.qvel).max() < _RESTING_SPEED:
            break
    return state.qpos.copy()


def _sample_release_pose(
    hull_vertices: np.ndarray, height_map: np.ndarray, half_extents: np.ndarray, rng: np.random.Generator
) -> tuple[Rotation, np.ndarray]:
    """Sample a rotation and a position just above `height_map`, which keeps the fall short, and update the map."""
    candidates = []
    for rotation in Rotation.random(4, rng):
        rotated = rotation.apply(hull_vertices)
        max_offset = np.maximum(half_extents - np.abs(rotated[:, :2]).max(axis=0), 0)
        position = np.append(rng.uniform(-max_offset, max_offset), 0)
        position[2] = height_map[_get_covered_slices(rotated + position, half_extents)].max() - rotated[:, 2].min()
        candidates.append((position[2], rotation, position))
    _, rotation, position = min(candidates, key=lambda candidate: candidate[0])
    _raise_height_map(height_map, rotation.apply(hull_vertices) + position, half_extents)
    return rotation, position


def _get_covered_slices(hull_vertices: np.ndarray, half_extents: np.ndarray) -> tuple[slice, slice]:
    indices = np.clip((hull_vertices[:, :2] / half_extents + 1) * _HEIGHT_MAP_SIZE / 2, 0, _HEIGHT_MAP_SIZE - 1).astype(
        int
    )
    low, high = indices.min(axis=0), indices.max(axis=0) + 1
    return slice(low[0], high[0]), slice(low[1], high[1])


def _raise_height_map(height_map: np.ndarray, hull_vertices: np.ndarray, half_extents: np.ndarray) -> None:
    covered = height_map[_get_covered_slices(hull_vertices, half_extents)]
    np.maximum(covered, hull_vertices[:, 2].max(), out=covered)
