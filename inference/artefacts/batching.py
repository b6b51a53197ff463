"""Array operations that the training batches of both stages use."""

import cv2
import numpy as np
import torch

from scanmend.inference.artefacts.analysis import CELL_SIZE


def convert_to_half(values: np.ndarray) -> np.ndarray:
    """Return float32 `values` as contiguous float16, many times faster than NumPy's conversion."""
    return torch.from_numpy(values).half().contiguous().numpy()


def pool_cell_maximum(image: np.ndarray) -> np.ndarray:
    """Return the H/4 x W/4 maxima of the cells of an H x W uint8 or int16 `image`."""
    return cv2.dilate(image, np.ones((CELL_SIZE, CELL_SIZE), np.uint8), anchor=(0, 0))[::CELL_SIZE, ::CELL_SIZE]
