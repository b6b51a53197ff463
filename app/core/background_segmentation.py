"""Segment an object from a plain background, whose colours all occur along the image border."""

from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True)
class _SegmentationConfig:
    max_size: int = 288
    """The maximum width and height in pixels at which the image is segmented."""
    lightness_weight: float = 0.45
    """The weight of lightness relative to chroma. Shadows change only lightness."""
    border_divisor: int = 24
    """The shorter side of the image over the width of the border strip."""
    border_sample_count: int = 600
    cluster_radius: float = 6
    """The Lab distance within which two border colours count as equal."""
    min_cluster_fraction: float = 0.045
    """The fraction of the border that a background colour must cover."""
    suppression_radius: float = 3
    """The minimum Lab distance between two background colours."""
    max_background_colours: int = 12
    min_contrast: int = 30
    """An image whose greatest background distance is lower contains no object."""
    background_distance: float = 0.4
    """This and the next two values seed GrabCut. They are multiples of Otsu's threshold."""
    probable_foreground_distance: float = 0.9
    foreground_distance: float = 1.3
    window_margin_px: int = 12
    min_seed_pixels: int = 10
    centrality_weight: float = 12
    box_extent: float = 0.6
    """The maximum offset of a retained component from the main one, as a fraction of that one's bounding box."""
    min_area_ratio: float = 0.01
    """The minimum area of a retained component, relative to the main one."""


_CONFIG = _SegmentationConfig()


def segment_foreground(image: np.ndarray) -> np.ndarray:
    """Return the H x W uint8 mask of the object in the H x W x 3 RGB `image`, with the values 0 and 255."""
    height, width = image.shape[:2]
    size = [max(round(length * min(_CONFIG.max_size / max(height, width), 1)), 8) for length in (width, height)]
    downsampled = cv2.resize(np.ascontiguousarray(image), size, interpolation=cv2.INTER_AREA)
    distances = _compute_background_distance(downsampled)
    threshold = cv2.threshold(distances, 0, 255, cv2.THRESH_OTSU)[0]
    if distances.max() < _CONFIG.min_contrast:
        return np.zeros((height, width), np.uint8)
    mask = _select_main_components(distances > threshold)
    mask = _select_main_components(_refine_mask(downsampled, distances / max(threshold, 1), mask))
    upsampled = cv2.resize(mask * np.uint8(255), (width, height), interpolation=cv2.INTER_CUBIC)
    return (upsampled > 127) * np.uint8(255)


def _compute_background_distance(image: np.ndarray) -> np.ndarray:
    """Return H x W uint8: the compressed Lab distance from each pixel to the nearest common border colour."""
    channel_weights = np.array([_CONFIG.lightness_weight, 1, 1], np.float32)
    colours = cv2.cvtColor(image.astype(np.float32) / 255, cv2.COLOR_RGB2Lab) * channel_weights
    width = max(min(image.shape[:2]) // _CONFIG.border_divisor, 1)
    strips = colours[:width], colours[-width:], colours[:, :width], colours[:, -width:]
    border = np.concatenate([strip.reshape(-1, 3) for strip in strips])
    border = border[:: len(border) // _CONFIG.border_sample_count | 1]
    # If the object touches the border, its colours are rare there, and so form no cluster.
    is_similar = np.linalg.norm(border[:, None] - border, axis=2) < _CONFIG.cluster_radius
    is_candidate = is_similar.mean(axis=1) > _CONFIG.min_cluster_fraction
    squared_distances = np.full(image.shape[:2], 1e4, np.float32)
    for _ in range(_CONFIG.max_background_colours):
        centre = border[int((is_similar[:, is_candidate].sum(axis=1) * is_candidate).argmax())]
        offsets = colours - centre
        squared_norms = cv2.transform(offsets * offsets, np.ones((1, 3))).reshape(squared_distances.shape)
        np.minimum(squared_distances, squared_norms, out=squared_distances)
        is_candidate &= np.linalg.norm(border - centre, axis=1) > _CONFIG.suppression_radius
        if not is_candidate.any():
            break
    return cv2.convertScaleAbs(squared_distances**0.25, alpha=25)


def _refine_mask(image: np.ndarray, distances: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Run GrabCut in a window around the H x W `mask`. `distances` are 1 at the foreground threshold."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    margin = _CONFIG.window_margin_px
    window = np.s_[max(y - margin, 0) : y + height + margin, max(x - margin, 0) : x + width + margin]
    is_probable = mask | (distances > _CONFIG.probable_foreground_distance)
    seeds = np.where(is_probable, cv2.GC_PR_FGD, cv2.GC_PR_BGD).astype(np.uint8)
    seeds[mask & (distances > _CONFIG.foreground_distance)] = cv2.GC_FGD
    seeds[distances < _CONFIG.background_distance] = cv2.GC_BGD
    seeds = np.ascontiguousarray(seeds[window])
    if not _CONFIG.min_seed_pixels < np.count_nonzero(seeds & 1) < seeds.size - _CONFIG.min_seed_pixels:
        return mask
    cv2.setRNGSeed(0)
    cv2.grabCut(image[window], seeds, (0, 0, 0, 0), np.zeros((1, 65)), np.zeros((1, 65)), 1, cv2.GC_INIT_WITH_MASK)
    refined_mask = np.zeros_like(mask)
    refined_mask[window] = seeds & 1
    return refined_mask


def _select_main_components(mask: np.ndarray) -> np.ndarray:
    """Select the connected component that is largest and most central, and the large ones near its bounding box."""
    count, component_ids, stats, centroids = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    if count < 2:
        return mask
    areas = stats[:, cv2.CC_STAT_AREA]
    squared_offsets = np.square(centroids[1:] / mask.shape[::-1] - 0.5).sum(axis=1)
    x, y, width, height, area = stats[1 + (areas[1:] * np.exp(-_CONFIG.centrality_weight * squared_offsets)).argmax()]
    max_offsets = _CONFIG.box_extent * width, _CONFIG.box_extent * height
    is_retained = (np.abs(centroids - (x + width / 2, y + height / 2)) < max_offsets).all(axis=1)
    is_retained &= areas > _CONFIG.min_area_ratio * area
    is_retained[0] = False
    return is_retained[component_ids]
