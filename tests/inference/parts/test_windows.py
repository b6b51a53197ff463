import numpy as np

from scanmend.inference.parts.windows import OUTPUT_STRIDES, predict_in_region


def test_predict_in_region_runs_windows_and_matches_whole_image():
    features = np.random.default_rng(0).random((301, 403, 2), np.float32)
    region = np.zeros(features.shape[:2], bool)
    region[3:40, 100:130] = region[280:, 390:] = True
    pixel_counts = []

    def predict_dense(window):
        pixel_counts.append(window[..., 0].size)
        return tuple(window[::stride, ::stride].transpose(2, 0, 1) for stride in OUTPUT_STRIDES)

    outputs = predict_in_region(predict_dense, features, region)

    assert sum(pixel_counts) < 0.1 * region.size
    for output, expected, stride in zip(outputs, predict_dense(features), OUTPUT_STRIDES, strict=True):
        np.testing.assert_array_equal(output[:, region[::stride, ::stride]], expected[:, region[::stride, ::stride]])
