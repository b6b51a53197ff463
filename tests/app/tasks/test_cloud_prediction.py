import cv2
import numpy as np
import pytest
from clouds import create_sphere_points

from scanmend import PointCloud
from scanmend.app.core.prediction import InstancePrediction, MaskPrediction
from scanmend.app.core.view_planning import render_main_view
from scanmend.app.tasks.artefacts.cloud_predictor import predict_cloud_artefacts
from scanmend.app.tasks.cloud_prediction import predict_instances_in_views


def segment_by_colour(scan):
    """Number the colours of a view in an order that depends on the view."""
    colours = np.random.default_rng(scan.shape).permutation([1, 2, 3])
    ids = np.append(0, colours)[scan.picture[..., 0]]
    classes = {int(instance_id): f"colour {colour}" for colour, instance_id in enumerate(colours, 1)}
    return InstancePrediction.from_instance_ids(ids, 0.5, classes, {})


def test_predict_instances_in_views_joins_views_and_labels_all_sides():
    sphere = create_sphere_points(3000, 0.1)
    points = np.vstack([sphere + centre for centre in ((0, 0, 0), (0.3, 0, 0.05), (0.1, 0.3, -0.05))])
    true_ids = np.repeat(np.uint8([1, 2, 3]), len(sphere))
    prediction = predict_instances_in_views(PointCloud.from_points(points, colours=true_ids), segment_by_colour)
    assert len(prediction.scores) == 3
    class_names = np.array(["background", *prediction.classes.values()])[prediction.values]
    assert (class_names == np.char.add("colour ", true_ids.astype(str))).mean() > 0.995


def test_render_main_view_looks_down_on_objects_in_any_frame():
    floor = np.column_stack([np.mgrid[-1:1:60j, -1:1:60j].reshape(2, -1).T, np.zeros(3600)])
    points = np.vstack([floor, create_sphere_points(600, 0.2) + np.array([0, 0, 0.2])])
    rotation = cv2.Rodrigues(np.array([2.0, 0.7, 0.4]))[0]
    view = render_main_view(PointCloud.from_points(points @ rotation.T))
    assert view.pose[:3, 2] @ rotation[:, 2] < -0.7


@pytest.mark.parametrize("sign", [1, -1])
def test_render_main_view_faces_convex_side_of_partial_scan(sign):
    sphere = create_sphere_points(2000, 1)
    view = render_main_view(PointCloud.from_points(sphere[sign * sphere[:, 0] > 0.1]))
    assert sign * view.pose[0, 2] < -0.95


def test_predict_cloud_artefacts_applies_network_only_to_detached_clusters():
    sphere = create_sphere_points(5000, 1)
    cloud = PointCloud.from_points(np.vstack([sphere, sphere[sphere[:, 2] > 0.98] + (1.5, 0, 0)]))
    prediction = predict_cloud_artefacts(cloud, lambda scan: MaskPrediction(scan.valid * np.float32(0.9), 0.5))
    assert not prediction.mask[:5000].any()
    assert prediction.mask[5000:].mean() > 0.9
