"""The clipping slab of the 3D views."""

import numpy as np

from scanmend.app.editing.orbit_camera import OrbitCamera
from scanmend.app.inspection import measurements
from scanmend.widgets.plugin_api.app_context import AppContext


class ClippingSlab:
    """Hides the points outside a slab along one axis. The slab persists when the scan changes."""

    def __init__(self, context: AppContext) -> None:
        self._context = context
        self._bounds = 0, 0.0, 1.0

    def clip_new_scan(self) -> None:
        """Apply the slab to the scan that has become current, unless the slab contains everything."""
        if self._bounds[1:] != (0, 1):
            self.set_bounds(*self._bounds)

    def set_bounds(self, axis: int, low: float, high: float) -> None:
        """Clip along `SLAB_AXES[axis]` to between `low` and `high`, which are fractions of the scan's extent."""
        self._bounds = axis, low, high
        if (scan := self._context.workspace.scan) is None:
            return

        def compute_slab_mask() -> np.ndarray | None:
            direction = np.vstack([OrbitCamera.from_sensor(scan).up, np.eye(3)])[axis]
            return None if (low, high) == (0, 1) else measurements.select_slab(scan, direction, low, high)

        def apply_slab_mask(mask: np.ndarray | None) -> None:
            for canvas in self._context.scan_presenter.canvases:
                if canvas.scan is scan:
                    canvas.set_clip_mask(mask)

        self._context.display.worker.submit_request("slab", compute_slab_mask, apply_slab_mask)
