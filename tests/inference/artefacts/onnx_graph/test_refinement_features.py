import numpy as np
import pytest
import torch

from scanmend import Project
from scanmend.inference.artefacts.analysis import analyse_scan
from scanmend.inference.artefacts.coarse.cell_features import compute_cell_features
from scanmend.inference.artefacts.onnx_graph import analysis, coarse_features, refinement_features
from scanmend.inference.artefacts.refinement import features


def convert_to_tensor(values):
    return torch.tensor(np.asarray(values, np.float32))


@pytest.mark.parametrize("optional_inputs", ["absent", "signal_to_noise", "estimated_error"])
def test_tensor_features_equal_compiled_features(simulated_bin_directory, optional_inputs):
    project = Project(simulated_bin_directory)
    scan = project.read(project.items[0]).crop_region(slice(20, 301), slice(30, 409))
    rng = np.random.default_rng(0)
    probability = rng.random(scan.shape, np.float32) * (rng.random(scan.shape) > 0.9) * scan.valid
    intensity = confidence = None
    if optional_inputs != "absent":
        borders_hole = ~(np.roll(scan.valid, 1, 1) & np.roll(scan.valid, -1, 1))
        confidence = 1 + rng.random(scan.shape) + (borders_hole if optional_inputs == "estimated_error" else 0)
        intensity = scan.intensity
    focal_length, indices = scan.camera.focal_length, np.flatnonzero(scan.valid)[::11]

    compiled_scan = analyse_scan(scan.depth, focal_length, intensity)
    compiled_inputs = features.compute_refinement_inputs(compiled_scan, probability, confidence)
    expected_context = features.compute_context_features(compiled_inputs, compute_cell_features(compiled_scan)[0])
    expected_pixels = features.compute_pixel_features(compiled_inputs, indices)

    intensity, confidence = (np.zeros(scan.shape) if image is None else image for image in (intensity, confidence))
    tensors = analysis.analyse_scan(*map(convert_to_tensor, (scan.depth, focal_length, intensity)))
    inputs = refinement_features.compute_refinement_inputs(
        tensors, *map(convert_to_tensor, (focal_length, probability, confidence))
    )
    context = refinement_features.compute_context_features(inputs, coarse_features.compute_cell_features(tensors)[0])
    pixels = refinement_features.compute_pixel_features(inputs, *map(torch.tensor, np.divmod(indices, scan.shape[1])))

    assert np.abs(context.numpy() - expected_context).mean(axis=(0, 1)).max() < 1e-3
    assert np.abs(pixels.numpy() - expected_pixels).mean(axis=1).max() < 1e-3
