"""The plane fit, fill rate and noise of a region, of a scan, or of repeated scans."""

from collections.abc import Callable

import numpy as np

from scanmend.app.core.counts import format_count
from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.scan import Scan
from scanmend.app.inspection import measurements
from scanmend.app.io.items import Item
from scanmend.app.project.project import Project
from scanmend.app.utils.progress import ProgressCallback
from scanmend.widgets.plugins.inspection.results import HISTOGRAM_BIN_COUNT, Histogram
from scanmend.widgets.session.editing import EditSession
from scanmend.widgets.tools.gestures import Lasso
from scanmend.widgets.views.base import View

_NOISE_RANGE_PERCENTILE = 98


class InspectRegion(Lasso):
    """Passes the flat indices inside a freehand contour to `on_region`."""

    def __init__(
        self, on_region: Callable[[np.ndarray], object], editing: EditSession, view: View, has_modifier: bool
    ) -> None:
        super().__init__(editing, view, has_modifier)
        self._on_region = on_region

    def paint_pixels(self, indices: np.ndarray, *, commit: bool = True) -> None:
        self._on_region(indices)


def summarise_region(scan: Scan, pixels: np.ndarray | None) -> Histogram:
    """Return the plane fit, fill rate and noise of the flat indices `pixels`, or of the whole `scan` if None."""
    region = np.arange(scan.depth.size) if pixels is None else pixels
    plane = measurements.fit_region(scan, region)
    lines = [
        f"{len(plane.residuals):,} points, fill rate {measurements.compute_fill_rate(scan, region):.1%}",
        f"Noise {1000 * measurements.estimate_local_noise(scan, region):.3f} mm",
        f"Plane: RMS {1000 * plane.rms:.3f} mm, flatness {1000 * plane.flatness:.3f} mm",
        f"Tilt {plane.tilt:.2f}°, at a depth of {1000 * plane.centre[2]:.1f} mm",
    ]
    return Histogram(
        "\n".join(lines), "Height above the plane", *np.histogram(1000 * plane.residuals, HISTOGRAM_BIN_COUNT)
    )


def summarise_repeatability(project: Project, items: list[Item], progress_callback: ProgressCallback) -> Histogram:
    """Return the fill rate and the per-pixel noise over `items`, which are repeated scans of one scene."""
    fill_rates, deviation = measurements.compute_repeatability(
        progress_callback((project.read_scan(item, "Repeatability") for item in items), len(items))
    )
    if not len(noise := 1000 * deviation[np.isfinite(deviation)]):
        raise ScanmendError(f"No pixel has a point in two of these {len(items)} scans.")
    height, width = deviation.shape
    text = (
        f"{format_count(len(items), 'scan')} of {width} × {height}\n"
        f"Fill rate {fill_rates.mean():.1%}, and {np.mean(fill_rates == 1):.1%} in all of them\n"
        f"Noise of a pixel: RMS {np.sqrt(np.mean(noise**2)):.3f} mm, median {np.median(noise):.3f} mm"
    )
    noise_range = 0, np.percentile(noise, _NOISE_RANGE_PERCENTILE)
    return Histogram(text, "Each pixel's standard deviation", *np.histogram(noise, HISTOGRAM_BIN_COUNT, noise_range))
