"""Procedural models of detached artefacts, one for each cause.

Each model returns an H x W depth image with about `point_count` false points, and 0 elsewhere.
`measured` is the mask of pixels that the sensor decodes correctly.
"""

from collections.abc import Callable

import cv2
import numpy as np

from scanmend.app.simulation.optics import RenderedView, compute_dot_product
from scanmend.app.simulation.random_fields import sample_log_uniform, sample_noise_field, select_top_pixels

Random = np.random.Generator


def paint_flying_pixels(view: RenderedView, measured: np.ndarray, point_count: float, rng: Random) -> np.ndarray:
    """Paint pixels that straddle a depth edge, and so get a depth between its two sides."""
    shape = view.depth.shape
    kernel = np.ones((3, 3) if view.sensor.noise_correlation_px < 4 else (5, 5), np.uint8)
    far_depth = cv2.dilate(view.depth, kernel)
    near_depth = cv2.erode(np.where(view.depth > 0, view.depth, far_depth), kernel)
    is_curved = np.abs(near_depth + far_depth - 2 * view.depth) > 0.5 * (far_depth - near_depth)
    is_edge = (
        (far_depth - near_depth > 7 * view.footprint)
        & is_curved
        & (near_depth > 0)
        & (cv2.dilate(measured.view(np.uint8), kernel) > 0)
    )
    selected = select_top_pixels(
        sample_noise_field(shape, rng.uniform(5, 40), rng) + rng.uniform(0.1, 0.8) * sample_noise_field(shape, 1, rng),
        is_edge,
        point_count,
    )
    blurred = cv2.blur(np.where(view.depth > 0, view.depth, far_depth), kernel.shape)
    fraction = (blurred - near_depth)[selected] / (far_depth - near_depth)[selected] + rng.normal(
        0, rng.uniform(0.03, 0.3), selected.sum()
    )
    depth = np.zeros_like(view.depth)
    depth[selected] = near_depth[selected] + fraction.clip(0.05, 0.95) * (far_depth - near_depth)[selected]
    return depth


def paint_fringe_jumps(view: RenderedView, measured: np.ndarray, point_count: float, rng: Random) -> np.ndarray:
    """Paint low-contrast patches with the wrong fringe order: copies of the surface, whole periods away."""
    shape = view.depth.shape
    correlation_px = np.clip(np.sqrt(point_count) * sample_log_uniform(0.15, 0.9, rng), 4, 70)
    low_signal_priority = -np.abs(np.log(cv2.blur(view.signal, (5, 5)) + 0.02)).clip(0, 2.5)
    priority = (
        sample_noise_field(shape, correlation_px, rng, sample_log_uniform(0.4, 2.5, rng))
        + rng.uniform(0.3, 1.5) * low_signal_priority
    )
    priority += rng.uniform(0.03, 0.3) * sample_noise_field(shape, 2 * view.sensor.noise_correlation_px, rng)
    patch_mask = select_top_pixels(priority, view.signal > 0.15, 1.3 * point_count)
    component_count, patch_labels = cv2.connectedComponents(patch_mask.view(np.uint8))
    orders = rng.geometric(0.55, component_count) * rng.choice([-1, 1], component_count, p=(0.62, 0.38))
    order = orders.astype(np.float32)[np.asarray(patch_labels, np.int32)]
    if rng.random() < 0.4:  # several layers in one patch
        order += np.sign(order) * np.floor(
            np.abs(sample_noise_field(shape, correlation_px / 2 + 2, rng, sample_log_uniform(0.4, 2.5, rng))) * 1.3
        )
    period = sample_log_uniform(7, 160, rng) * view.footprint / view.distance**2
    patch_mask &= measured | (
        sample_noise_field(shape, 1.5 * view.sensor.noise_correlation_px, rng) > rng.uniform(-1.2, 0.4)
    )
    depth = np.zeros_like(view.depth)
    depth[patch_mask] = 1 / (1 / view.depth[patch_mask] + order[patch_mask] * period).clip(1e-6)
    return depth


def paint_ghosts(view: RenderedView, measured: np.ndarray, point_count: float, rng: Random) -> np.ndarray:
    """Paint two-bounce inter-reflections, with the specular bounce either first or second."""
    fraction = rng.choice([0, rng.random(), 1])
    mirror_depth, caustic_depth = (
        _paint_mirror_ghosts(view, point_count * fraction, rng),
        _paint_caustic_ghosts(view, point_count * (1 - fraction), rng),
    )
    return np.where(caustic_depth > 0, caustic_depth, mirror_depth)


def _paint_caustic_ghosts(view: RenderedView, point_count: float, rng: Random) -> np.ndarray:
    """Paint fringes that a part reflects onto a dim surface, such as a clear wall. Each is a separate component."""
    shape, depth = view.depth.shape, np.zeros_like(view.depth)
    correlation_px = np.clip(np.sqrt(point_count) * sample_log_uniform(0.3, 1.2, rng), 8, 50)
    low_signal_priority = -np.abs(np.log(cv2.blur(view.signal, (7, 7)) + 0.25)).clip(0, 2.5)
    priority = (
        sample_noise_field(shape, correlation_px, rng) + rng.uniform(1, 2.5) * low_signal_priority + 0.5 * view.gloss
    )
    patch_mask = select_top_pixels(priority, view.depth > 0, 1.9 * point_count)
    component_count, labels = cv2.connectedComponents(patch_mask.view(np.uint8))
    (rows, columns), patch_labels = np.nonzero(patch_mask), labels[patch_mask]

    def sample_per_patch(low: float, high: float) -> np.ndarray:
        """Sample a log-uniform value for each patch, and return it for each of the patch's pixels."""
        return np.exp(rng.uniform(np.log(low), np.log(high), component_count))[patch_labels]

    angle = rng.uniform(0, np.pi, component_count)[patch_labels]
    phase = (columns * np.cos(angle) + rows * np.sin(angle)) / sample_per_patch(5, 40) + 0.25 * sample_noise_field(
        shape, 14, rng
    )[patch_mask]
    sign = rng.choice([1, -1], component_count, p=(0.85, 0.15))[patch_labels]
    offset = sign * (
        sample_per_patch(7, 260)
        + np.floor(phase) % rng.integers(1, 7, component_count)[patch_labels] * sample_per_patch(3, 25)
    )
    offset += phase % 1 * rng.normal(0, 3, component_count)[patch_labels]
    noise = sample_noise_field(shape, view.sensor.noise_correlation_px, rng)[patch_mask] * sample_per_patch(0.1, 0.8)
    is_decoded = noise - np.cos(2 * np.pi * phase) > rng.uniform(-0.7, 0.3, component_count)[patch_labels]
    depth[patch_mask] = (view.depth[patch_mask] + offset * view.footprint) * is_decoded
    return depth


def _paint_mirror_ghosts(view: RenderedView, point_count: float, rng: Random) -> np.ndarray:
    """Paint mirror images of the fringes, which triangulate the camera ray with the wrong light plane."""
    shape = view.depth.shape
    low_signal_priority = -np.log(cv2.blur(view.signal, (3, 3)) + 0.7)
    priority = sample_noise_field(shape, rng.uniform(12, 70), rng) + 2 * view.gloss + low_signal_priority
    mirror_indices = np.flatnonzero(
        select_top_pixels(priority, (view.gloss > 0.3) & (view.depth > 0), min(6 * point_count + 3000, 150_000))
    )
    depth = np.zeros_like(view.depth)
    if point_count < 1 or not len(mirror_indices):
        return depth
    rays, normals = view.rays.reshape(-1, 3)[mirror_indices], view.normals.reshape(-1, 3)[mirror_indices]
    true_depth = view.depth.ravel()[mirror_indices]
    reflected = rays - 2 * compute_dot_product(rays, normals)[:, None] * normals
    origins = rays * true_depth[:, None] + reflected * (view.footprint * (0.5 + 3 * view.sensor.lateral_jitter_px))
    distances = view.surfaces.cast_rays(origins, reflected)[0]
    source_points = origins + reflected * distances[:, None]
    axis = int(np.abs(view.projector).argmax())
    baseline = view.projector[axis]
    light_plane = (source_points[:, axis] - baseline) / source_points[:, 2].clip(1e-6)
    inverse_depth_error = (rays[:, axis] - light_plane) / baseline - 1 / true_depth
    period = sample_log_uniform(40, 300, rng) * view.footprint / view.distance**2
    phase = inverse_depth_error / period
    is_retained = (distances > 0) & view.surfaces.compute_visibility(source_points, view.projector)
    if rng.random() < 0.5:  # direct and mirrored light interfere, and only stripes of the ghost decode
        is_retained &= np.cos(2 * np.pi * phase * rng.integers(1, 4)) > rng.uniform(-0.6, 0.3)
    if rng.random() < 0.5:  # direct light still sets the coarse order, which folds the ghost into layers
        inverse_depth_error = (phase - np.round(phase) - rng.integers(0, 2)) * period
    depth.ravel()[mirror_indices[is_retained]] = 1 / (1 / true_depth + inverse_depth_error)[is_retained].clip(1e-6)
    # Scanners drop what is out of range or too steep to be a surface.
    slope = np.minimum(np.abs(depth - np.roll(depth, 1, axis)), np.abs(depth - np.roll(depth, -1, axis)))
    is_plausible = (slope < 6 * view.footprint) & (np.abs(depth - view.depth) < 0.6 * view.distance) & (depth > 0)
    is_plausible &= np.abs(depth - view.depth) > 2 * view.footprint
    priority += rng.uniform(0, 0.5) * sample_noise_field(shape, 1.5 * view.sensor.noise_correlation_px, rng)
    return depth * select_top_pixels(priority, is_plausible, point_count)


def paint_speckle(view: RenderedView, measured: np.ndarray, point_count: float, rng: Random) -> np.ndarray:
    """Paint decoded noise where the signal is weak: single points and small components at any depth."""
    shape = view.depth.shape
    correlation_px = view.sensor.noise_correlation_px * rng.choice([1, rng.uniform(1.5, 3), rng.uniform(3, 8)])
    priority = sample_noise_field(
        shape, correlation_px, rng, 1 if correlation_px == 1 else sample_log_uniform(0.5, 2, rng)
    )
    priority += (
        rng.uniform(0.2, 1.2) * sample_noise_field(shape, 50, rng)
        - rng.uniform(0.3, 2.5) * measured
        - (view.depth == 0)
    )
    selected = select_top_pixels(priority, np.ones(shape, bool), point_count)
    component_count, component_labels = cv2.connectedComponents(selected.view(np.uint8), connectivity=4)
    point_labels = component_labels[selected]
    offsets = rng.choice([-1, 1], component_count) * np.exp(rng.uniform(np.log(0.006), np.log(0.45), component_count))
    base_depth = np.where(view.depth > 0, view.depth, np.float32(view.distance))[selected]
    if rng.random() < 0.5:  # components whose tilt is independent of the surface
        base_depth = (
            np.bincount(point_labels, base_depth, component_count)
            / np.bincount(point_labels, minlength=component_count).clip(1)
        )[point_labels]
        base_depth += sample_noise_field(shape, 12, rng)[selected] * 6 * view.footprint
    depth = np.zeros_like(view.depth)
    depth[selected] = (
        base_depth * np.exp(offsets[point_labels])
        + rng.normal(0, sample_log_uniform(0.1, 2, rng), len(point_labels)) * view.footprint
    )
    return depth


ARTEFACT_MODELS: dict[str, Callable[[RenderedView, np.ndarray, float, Random], np.ndarray]] = {
    "flying": paint_flying_pixels,
    "jump": paint_fringe_jumps,
    "ghost": paint_ghosts,
    "speckle": paint_speckle,
}
"""In a kinds image, 0 is no artefact and these are numbered from 1."""
