"""Time a peer's window: `peers.py NAME DIRECTORY START_TIME`. `window` runs this file in the peer's environment.

DIRECTORY contains the scans in the peer's formats, and START_TIME is the Unix time at which the process was started.
The output is a JSON object of milliseconds by step. This file must not import Scanmend, and must run on Python 3.12.
"""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Durations = dict[str, float]


def time_gesture(gesture: Callable[[int], object], draw_frame: Callable[[], object], repeat_count: int = 9) -> float:
    """Return the median milliseconds of `gesture(index)` together with the `draw_frame` that shows it."""
    durations = []
    for index in range(repeat_count):
        draw_frame()
        start = time.perf_counter()
        gesture(index)
        draw_frame()
        durations.append(1000 * (time.perf_counter() - start))
    return statistics.median(durations)


def time_napari(directory: Path, start_time: float) -> Durations:
    """Time napari's start-up, its label tools, and its 3D views of voxels and points."""
    import imageio.v3 as imageio
    import napari
    import numpy as np
    from OpenGL.GL import glFinish
    from qtpy.QtWidgets import QApplication

    def read_scan(index: int) -> tuple[Any, Any]:
        stem = f"scan-{index:04d}"
        return np.load(directory / f"{stem}.npy"), imageio.imread(directory / f"truth/{stem}.parts.png")

    def draw_frame() -> None:
        canvas.update()
        QApplication.processEvents()
        canvas.makeCurrent()
        glFinish()

    viewer = napari.Viewer()
    depth, ids = read_scan(0)
    viewer.window.resize(1500, 900)
    canvas = viewer.window._qt_viewer.canvas.native
    image = viewer.add_image(depth)
    labels = viewer.add_labels(ids)
    draw_frame()
    durations = {"start": 1000 * (time.time() - start_time)}
    scans = [read_scan(index) for index in range(4)]  # Not timed, because Scanmend prefetches too.

    def show_next_scan(index: int) -> None:
        image.data, labels.data = scans[(index + 1) % 4]

    durations["next"] = time_gesture(show_next_scan, draw_frame)
    labels.brush_size = 30
    durations["dab"] = time_gesture(lambda index: labels.paint((770, 800 + 50 * index), 100), draw_frame)
    durations["undo"] = time_gesture(lambda _: labels.undo(), draw_frame)
    largest_ids = np.argsort(-np.bincount(labels.data.ravel()))[1:10]
    seeds = [np.argwhere(labels.data == part_id)[0] for part_id in largest_ids]
    durations["fill"] = time_gesture(lambda index: labels.fill(tuple(seeds[index]), 101), draw_frame)

    def orbit_camera(index: int) -> None:
        viewer.camera.angles = (0, 5 + 3 * index, 90)

    viewer.layers.clear()
    viewer.dims.ndisplay = 3
    viewer.add_labels(np.load(directory / "voxels.npy"))
    durations["voxels"] = time_gesture(orbit_camera, draw_frame)
    viewer.layers.clear()
    points = np.load(directory / "points.npy")
    viewer.add_points(points, size=0.0005, border_width=0)
    durations["orbit"] = time_gesture(orbit_camera, draw_frame, 2)
    return durations


def time_labelme(directory: Path, start_time: float) -> Durations:
    """Time labelme's start-up, and its step to the next image."""
    from labelme._app import MainWindow
    from labelme._widgets._canvas import Canvas
    from PySide6.QtWidgets import QApplication

    application = QApplication([])
    window = MainWindow(file_or_dir=str(directory / "labelme"))  # type: ignore[unused-ignore]
    window.resize(1500, 900)
    window.show()
    canvas = window.findChild(Canvas)

    def wait_for_image(previous_key: object = None) -> None:
        while canvas.pixmap.isNull() or canvas.pixmap.cacheKey() == previous_key:
            application.processEvents()
        application.processEvents()

    def show_adjacent_image(index: int) -> None:
        previous_key = canvas.pixmap.cacheKey()
        (window._open_next_image if index % 6 < 3 else window._open_prev_image)()
        wait_for_image(previous_key)

    wait_for_image()
    return {"start": 1000 * (time.time() - start_time), "next": time_gesture(show_adjacent_image, wait_for_image)}


def time_labelcloud(directory: Path, _start_time: float) -> Durations:
    """Time labelCloud's orbit, and one redraw as a lower bound for relabelling points."""
    os.chdir(directory)
    from labelCloud.control.controller import Controller
    from labelCloud.view import gui
    from OpenGL.GL import glFinish
    from PyQt5.QtWidgets import QApplication

    application = QApplication([])
    gui.StartupDialog.exec = lambda _: True
    controller = Controller()
    view = gui.GUI(controller)
    view.resize(1500, 900)
    view.show()
    view.timer.stop()
    application.processEvents()

    def draw_frame() -> None:
        view.gl_widget.updateGL()
        glFinish()

    return {
        "orbit": time_gesture(lambda _: controller.pcd_manager.rotate_around_z(2), draw_frame, 5),
        "relabel": time_gesture(lambda _: None, draw_frame, 5),
    }


if __name__ == "__main__":
    time_peer = {"napari": time_napari, "labelme": time_labelme, "labelCloud": time_labelcloud}[sys.argv[1]]
    print(json.dumps(time_peer(Path(sys.argv[2]), float(sys.argv[3]))), flush=True)
    os._exit(0)
