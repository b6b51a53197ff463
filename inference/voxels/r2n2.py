"""The 3D-R2N2 family (Choy et al., 2016): an encoder, a grid of recurrent units and a decoder. It uses no cameras."""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from scanmend.inference.networks.base import Network
from scanmend.inference.networks.subgraphs import SubgraphRunner
from scanmend.inference.training.examples import Sampler
from scanmend.inference.voxels.layers import Conv3d, Convolution
from scanmend.inference.voxels.views import GRID_RESOLUTION, ShapeExample

_IMAGE_SIZE = 137
"""Width and height of the images in the paper's dataset, in pixels."""
INPUT_SIZE = 127
"""Width and height of the crop that the paper's network reads, in pixels."""
_MAX_VIEW_COUNT = 5
"""The paper trains on one to five views."""


class _Stage(nn.Module):
    """One convolution (SIMPLE), plus a dilated one (DILATED) or a plain one and a skip connection (RESIDUAL)."""

    def __init__(
        self,
        conv: Convolution,
        input_width: int,
        output_width: int,
        mode: str,
        skip: str = "",
        first_kernel_size: int = 3,
    ) -> None:
        super().__init__()
        dilation = 2 if mode == "DILATED" else 1
        self.convs = nn.ModuleList([conv(input_width, output_width, first_kernel_size, padding=first_kernel_size // 2)])
        if mode != "SIMPLE":
            self.convs.append(conv(output_width, output_width, 3, padding=dilation, dilation=dilation))
        self.skip = None
        if mode == "RESIDUAL" and skip:
            self.skip = (
                conv(input_width, output_width, 1)
                if skip == "learned" or input_width != output_width
                else nn.Identity()
            )

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for conv in self.convs:
            y = F.leaky_relu_(conv(y))
        return y if self.skip is None else y + self.skip(x)


class _RecurrentGrid(nn.Module):
    """A 3D grid of GRU or LSTM units. Each gate is a linear map of the image feature plus a convolution of the state.

    The layer names are keys in weight files: `seen` is the input projection, and `news` computes the candidate state.
    """

    def __init__(self, mode: str, feature_size: int, width: int, resolution: int) -> None:
        super().__init__()
        self.mode = mode
        self.shape = (width, resolution, resolution, resolution)
        self.seen = nn.Linear(feature_size, 3 * width * resolution**3, bias=False)
        self.gates = Conv3d(width, 2 * width, 3, padding=1)
        self.news = Conv3d(width, width, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        """Return the B x C x n x n x n hidden state after the B x V x F `features` of all views."""
        hidden = cell = features.new_zeros(len(features), *self.shape)
        for projected_input in self.seen(features).unbind(1):
            hidden, cell = self.update_state(projected_input, hidden, cell)
        return hidden

    def update_state(self, projected_input: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        """Return the hidden and cell state after one more view.

        A GRU ignores `cell`, and `input_gate` is its reset gate.
        """
        gates, candidate = projected_input.reshape(-1, 3 * self.shape[0], *self.shape[1:]).split(
            [2 * self.shape[0], self.shape[0]], 1
        )
        forget_gate, input_gate = (gates + self.gates(hidden)).sigmoid().chunk(2, 1)
        if self.mode == "GRU":
            return forget_gate * hidden + (1 - forget_gate) * (candidate + self.news(input_gate * hidden)).tanh(), cell
        cell = forget_gate * cell + input_gate * (candidate + self.news(hidden)).tanh()
        return cell.tanh(), cell  # the paper's LSTM has no output gate


class R2N2(Network):
    """Predicts an occupancy grid from a sequence of images. The defaults give the paper's residual GRU network.

    `width` scales the channel counts of the encoder and the decoder. The parameter names are keys in model cards.
    """

    def __init__(
        self,
        encoder_mode: str = "RESIDUAL",
        decoder_mode: str = "RESIDUAL",
        rnn_mode: str = "GRU",
        rnn_hidden_size: int = 128,
        rnn_cell_num: int = 4,
        width: float = 1,
        feature_size: int = 1024,
        initializer: str = "XAVIER",
        batch_size: int = 8,
        time_step_count: int | str = "RANDOM",
        shuffle_image_sequence: bool = True,
    ) -> None:
        super().__init__()
        self.batch_size = batch_size
        self.view_count = time_step_count
        self.shuffle = shuffle_image_sequence
        encoder_widths = [max(round(index * width), 2) for index in (96, 128, 256, 256, 256, 256)]
        decoder_widths = [max(round(index * width), 2) for index in (128, 128, 64, 32)]
        skips = "", "learned", "learned", "", "learned", "plain"
        self.encoder = nn.Sequential()
        for index, (pair, skip) in enumerate(zip(pairwise([3, *encoder_widths]), skips, strict=True)):
            self.encoder.append(_Stage(nn.Conv2d, *pair, encoder_mode, skip, 3 if index else 7))
            self.encoder.append(nn.MaxPool2d(2, padding=1))
        self.encoder.extend([nn.Flatten(), nn.Linear(9 * encoder_widths[-1], feature_size), nn.LeakyReLU()])
        self.memory = _RecurrentGrid(rnn_mode, feature_size, rnn_hidden_size, rnn_cell_num)
        self.decoder = nn.Sequential()
        for resolution, pair in zip(
            (8, 16, GRID_RESOLUTION), pairwise([rnn_hidden_size, *decoder_widths[:3]]), strict=True
        ):
            self.decoder.extend([nn.Upsample(resolution), _Stage(Conv3d, *pair, decoder_mode, "plain")])
        self.decoder.append(_Stage(Conv3d, decoder_widths[2], decoder_widths[3], "SIMPLE"))
        if decoder_mode != "SIMPLE":
            self.decoder.append(_Stage(Conv3d, decoder_widths[3], decoder_widths[3], decoder_mode, "plain"))
        self.decoder.append(Conv3d(decoder_widths[3], 2, 3, padding=1))
        for weight in self.parameters() if initializer == "XAVIER" else ():
            nn.init.xavier_uniform_(weight) if weight.ndim > 1 else nn.init.zeros_(weight)

    def forward(self, images: Tensor) -> Tensor:
        """Map B x V x 127 x 127 x 3 uint8 `images` to B x 2 x 32 x 32 x 32 logits of empty and occupied."""
        with self.enable_mixed_precision():
            features = self.encode(images.flatten(0, 1))
            return self.decoder(self.memory(features.unflatten(0, images.shape[:2]))).float()

    def encode(self, images: Tensor) -> Tensor:
        """Map N x 127 x 127 x 3 uint8 `images` to N feature vectors."""
        return self.encoder(1 - images.permute(0, 3, 1, 2).float() / 255)

    def create_initial_state(self) -> np.ndarray:
        """Return the 2 x C x n x n x n hidden and cell state before the first view."""
        return np.zeros((2, *self.memory.shape), np.float32)

    def add_view(self, image: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Subgraph: update `state` with a 1 x 127 x 127 x 3 uint8 `image`, and return the logits and the new state."""
        hidden, cell = self.memory.update_state(self.memory.seen(self.encode(image)), state[:1], state[1:])
        return self.decoder(hidden), torch.cat([hidden, cell])

    @torch.inference_mode()
    def predict(self, images: Sequence[np.ndarray], run_subgraph: SubgraphRunner | None = None) -> np.ndarray:
        """Return 32 x 32 x 32 occupancy probabilities for H x W x 4 uint8 `images`, with the mask as alpha.

        `run_subgraph` evaluates `add_view` once for each image. Without it, torch encodes all images as one batch.
        """
        views = np.stack([*map(_preprocess_image, images)])
        if run_subgraph is None:
            logits = self(self.to_tensor(views)[None])
        else:
            state = self.create_initial_state()
            for view in views:
                logits, state = run_subgraph("add_view", view[None], state)
        return self.to_tensor(logits).softmax(1)[0, 1].cpu().numpy()

    def sample_batch(self, draw: Sampler[ShapeExample], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Sample `batch_size` examples with `draw`, and return their B x V x 127 x 127 x 3 images and their grids."""
        view_count = int(rng.integers(_MAX_VIEW_COUNT) + 1 if self.view_count == "RANDOM" else self.view_count)
        examples = [draw(rng) for _ in range(self.batch_size)]
        images = []
        for example in examples:
            order = (rng.permutation if self.shuffle else np.arange)(len(example.views.images))
            images.append(
                [_preprocess_image(example.views.images[index]) for index in np.resize(order, view_count).tolist()]
            )
        return np.array(images), np.stack([example.occupancy for example in examples])

    def compute_loss(self, batch: tuple[np.ndarray, np.ndarray]) -> Tensor:
        """Return the mean cross-entropy over the voxels of `batch`."""
        return F.cross_entropy(self(self.to_tensor(batch[0])), self.to_tensor(batch[1]).long())


def _preprocess_image(image: np.ndarray) -> np.ndarray:
    """Composite an RGBA `image` on white, pad it to a square, resize it to 137 pixels and crop the central 127."""
    inverted = cv2.multiply(
        255 - cv2.cvtColor(image, cv2.COLOR_RGBA2RGB), np.repeat(image[..., 3:], 3, 2), scale=1 / 255
    )
    pad_y, pad_x = (max(inverted.shape[:2]) - length for length in inverted.shape[:2])
    inverted = cv2.copyMakeBorder(
        inverted, pad_y // 2, pad_y - pad_y // 2, pad_x // 2, pad_x - pad_x // 2, cv2.BORDER_CONSTANT
    )
    margin = (_IMAGE_SIZE - INPUT_SIZE) // 2
    return (
        255
        - cv2.resize(inverted, (_IMAGE_SIZE, _IMAGE_SIZE), interpolation=cv2.INTER_AREA)[margin:-margin, margin:-margin]
    )
