import numpy as np
import pytest
from driver import LEFT_BUTTON, grab_pixels
from PySide6.QtCore import QPoint
from PySide6.QtTest import QTest
from scenes import create_blocks_depth

from scanmend.app.core.point_cloud import PointCloud
from scanmend.widgets.session.workers import Worker
from scanmend.widgets.views import cloud_view
from scanmend.widgets.views.canvas import ScanCanvas
from scanmend.widgets.views.point_style import PointStyle


def test_default_view_ignores_far_outlier(create_driver, tmp_path):
    depth = create_blocks_depth() / 1000
    depth[0, 0] = 5000
    np.save(tmp_path / "a.npy", depth)
    driver = create_driver(tmp_path, model="components")
    colours = [
        grab_pixels(driver.cloud_view)[position.y(), position.x()]
        for position in (driver.map_pixel_to_position(driver.cloud_view, x, 60) for x in (75, 115))
    ]
    assert 120 < colours[0].sum() < colours[1].sum() - 100


def test_idle_view_renders_no_frames(create_driver, scan_directory):
    driver = create_driver(scan_directory, model="components")
    frame_count = driver.cloud_view.frame_count
    QTest.qWait(400)
    assert driver.cloud_view.frame_count == frame_count > 0


@pytest.fixture
def create_view(qtbot, monkeypatch):
    """Return a function that shows a wavy cloud with random colours, in a view with the given point budget."""
    rng = np.random.default_rng(0)
    xy = rng.uniform(-0.1, 0.1, (60_000, 2))
    cloud = PointCloud.from_points(np.column_stack([xy, 1 + 0.03 * np.sin(50 * xy[:, 0])]), depth_scale=1)
    base_colours = rng.integers(90, 160, (len(xy), 4), np.uint8)
    colour_table = np.zeros((256, 4), np.uint8)
    colour_table[1] = 255, 0, 0, 255
    views = []

    def create(resident_count):
        monkeypatch.setattr(cloud_view, "SOFTWARE_BUDGET", cloud_view.PointBudget(resident_count, 2000, 4000))
        monkeypatch.setattr(cloud_view, "HARDWARE_BUDGET", cloud_view.SOFTWARE_BUDGET)
        view = cloud_view.CloudView(ScanCanvas())
        views.append(view)
        view.resize(301, 203)
        view.show()
        view.canvas.set_image(cloud, base_colours, np.zeros(len(xy), np.uint8), colour_table)
        view.set_viewpoint(view.orbit.rotate_view(0.5, 0.6))
        qtbot.waitUntil(lambda: view.is_idle and view.frame_count > 0, timeout=120_000)
        return view

    yield create
    for view in views:
        view.release_renderer()
        view.findChild(Worker).close()
        view.deleteLater()


def grab_when_idle(qtbot, view):
    qtbot.waitUntil(lambda: view.is_idle, timeout=120_000)
    return grab_pixels(view)


def test_level_of_detail_at_rest_equals_all_points(create_view, qtbot):
    all_points, frontmost_points = create_view(resident_count=100_000), create_view(resident_count=0)
    assert len(frontmost_points.point_batches.actors) < len(all_points.point_batches.actors) / 2
    for orbit in (all_points.orbit, all_points.orbit.look_from_direction(np.array([0, 0, -1.0]))):
        for view in (all_points, frontmost_points):
            view.set_viewpoint(orbit)
        expected, actual = grab_when_idle(qtbot, all_points), grab_when_idle(qtbot, frontmost_points)
        assert (expected.min(axis=2) > 30).mean() > 0.1
        assert (expected != actual).any(axis=2).mean() < 0.002


@pytest.mark.parametrize("resident_count", [0, 100_000])
def test_edit_uploads_only_colours(create_view, qtbot, resident_count):
    view = create_view(resident_count)
    indices = view.get_polygon_pixels(np.array([(130, 80), (170, 80), (170, 110), (130, 110)]), include_occluded=True)
    view.canvas.values[indices] = 1
    view.canvas.update_pixels(indices)
    for actor in view.point_batches.actors:  # an upload of the positions would now move the points out of view
        np.asarray(memoryview(actor.GetMapper().GetInput().GetPoints().GetData()))[:] += 5
    incremental = grab_when_idle(qtbot, view)
    assert (incremental[83:107, 133:167, 1] == 0).all()
    view.request_frame()
    assert (grab_when_idle(qtbot, view) != incremental).any(axis=2).sum() < 5


def test_eye_dome_lighting_darkens_only(create_view, qtbot):
    view = create_view(resident_count=0)
    lit = grab_when_idle(qtbot, view)
    view.set_point_style(PointStyle(has_eye_dome_lighting=False))
    flat = grab_when_idle(qtbot, view)
    assert (lit <= flat).all() and (lit < flat - 10).mean() > 0.02


def test_orientation_widget_click_looks_along_axis(create_view, qtbot):
    view = create_view(resident_count=0)
    widget, (x, y) = view.orientation_widget, 27 * view.orbit.axes[0, :2]
    QTest.mouseClick(widget, LEFT_BUTTON, pos=widget.rect().center() + QPoint(round(x), round(y)))
    assert view.orbit.is_orthographic and np.allclose(view.orbit.axes[:, 2], (-1, 0, 0))
