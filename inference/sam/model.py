"""Segment Anything 2.1 (SAM): embed an image once, then decode each prompt into masks."""

import math
import threading
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from scanmend.inference.sam.config import SamConfig
from scanmend.inference.sam.decoder import MASK_COUNT, build_decoder, build_mask_encoder
from scanmend.inference.sam.encoder import INPUT_SIZE_MULTIPLE, build_encoder
from scanmend.inference.sam.graph import Layer
from scanmend.inference.sam.prompt import Prompt
from scanmend.inference.sam.runtime import GraphCompiler

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
_IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32) * 255
_NEGATIVE_LABEL, _POSITIVE_LABEL, _BOX_LABELS = 0, 1, (2, 3)
_CELL_SIZE = 16


class Embedding(NamedTuple):
    """The encoder's output for one image. It takes 20 MB at an input size of 1024."""

    features: list[np.ndarray]
    """The outputs of `build_encoder`, followed by the position embeddings of the cells."""
    shape: tuple[int, int]
    """The image's (height, width)."""

    @property
    def mask_size(self) -> int:
        """The height and width of the logits: a quarter of the encoder's input size."""
        return 4 * math.isqrt(len(self.features[0]))


class MaskCandidates(NamedTuple):
    """Four candidate masks for one prompt.

    The first suits several clicks or a box; the others range from part to whole.
    """

    logits: np.ndarray
    """4 x S x S float32 for a `mask_size` S, positive inside. They cover the whole image, whatever its aspect ratio."""
    scores: np.ndarray
    """The predicted IoU of each mask."""


class Sam:
    """Runs a SAM 2.1 checkpoint. Its methods are thread-safe."""

    def __init__(self, tensors: Mapping[str, np.ndarray], config: SamConfig, compile_graph: GraphCompiler) -> None:
        """`tensors` are named as in transformers. Raise `ValueError` if a tensor is missing."""
        weights = Layer(tensors)
        self._max_input_size = config.input_size
        build_encoder(weights, config, INPUT_SIZE_MULTIPLE)  # validates the encoder's tensors
        self._compile_encoder = lru_cache(maxsize=2)(
            lambda input_size: compile_graph(build_encoder(weights, config, input_size))
        )
        self._compile_lock = threading.Lock()
        self._run_decoder = compile_graph(build_decoder(weights))
        self._run_mask_encoder = compile_graph(build_mask_encoder(weights))
        self._cell_frequencies = weights["shared_image_embedding.positional_embedding"]
        self._point_frequencies = weights["prompt_encoder.shared_embedding.positional_embedding"]
        self._label_embeddings, self._padding_token, self._no_mask_embedding = (
            weights[f"prompt_encoder.{name}_embed.weight"] for name in ("point", "not_a_point", "no_mask")
        )

    def embed_image(self, image: np.ndarray, input_size: int | None = None) -> Embedding:
        """Encode an H x W grey or H x W x 3 RGB uint8 `image`, resized to `input_size` x `input_size`.

        `input_size` is a multiple of 32. Its default and maximum is the size that SAM was trained at. The time, about a
        second on a CPU, is proportional to its square.
        """
        size = min(input_size or self._max_input_size, self._max_input_size)
        with self._compile_lock:
            run_encoder = self._compile_encoder(size)
        rgb_image = image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)
        interpolation = cv2.INTER_AREA if min(image.shape[:2]) > size else cv2.INTER_LINEAR
        resized = cv2.resize(rgb_image, (size, size), interpolation=interpolation)
        pixels = np.ascontiguousarray(((resized - _IMAGENET_MEAN) / _IMAGENET_DEVIATION).transpose(2, 0, 1)[None])
        centres = (np.arange(size // _CELL_SIZE) + 0.5) * _CELL_SIZE / size
        positions = _encode_positions(np.dstack(np.meshgrid(centres, centres)).reshape(-1, 2), self._cell_frequencies)
        return Embedding([*run_encoder(pixels), positions], (image.shape[0], image.shape[1]))

    def decode_masks(
        self, embedding: Embedding, prompt: Prompt, previous_logits: np.ndarray | None = None
    ) -> MaskCandidates:
        """Return the candidate masks for `prompt`. `previous_logits` is the S x S mask that the prompt corrects."""
        size = embedding.mask_size
        if previous_logits is None:
            dense_prompt = self._no_mask_embedding
        else:
            nested_logits = previous_logits.reshape(size // 4, 2, 2, size // 4, 2, 2).transpose(0, 3, 1, 4, 2, 5)
            (dense_prompt,) = self._run_mask_encoder(nested_logits.ravel())
        tokens = self._encode_prompt(prompt, embedding.shape)
        logits, scores = self._run_decoder(*embedding.features, tokens, dense_prompt)
        logits = logits.reshape(MASK_COUNT, size // 4, size // 4, 2, 2, 2, 2).transpose(0, 1, 3, 5, 2, 4, 6)
        return MaskCandidates(logits.reshape(MASK_COUNT, size, size), scores[0])

    def _encode_prompt(self, prompt: Prompt, shape: tuple[int, int]) -> np.ndarray:
        """Return the T x 256 tokens of `prompt`, whose coordinates refer to an image of (height, width) `shape`."""
        corners = [] if prompt.box is None else [prompt.box[:2], prompt.box[2:]]
        labels = [
            *_BOX_LABELS[: len(corners)],
            *[_POSITIVE_LABEL] * len(prompt.positive_points),
            *[_NEGATIVE_LABEL] * len(prompt.negative_points),
        ]
        pixels = np.reshape([*corners, *prompt.positive_points, *prompt.negative_points], (-1, 2))
        tokens = _encode_positions((pixels + 0.5) / shape[::-1], self._point_frequencies)
        return np.vstack([tokens + self._label_embeddings[labels], self._padding_token])


def _encode_positions(positions: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Return the N x 256 Fourier features of N x 2 `positions` (x, y) from 0 to 1, for 2 x 128 `frequencies`."""
    angles = (2 * np.pi * (2 * positions - 1)).astype(np.float32) @ frequencies
    return np.hstack([np.sin(angles), np.cos(angles)])
