"""The optional branch of the part network that reads the scan's image."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from scanmend.inference.parts.features import IMAGE_FEATURE_COUNT

_WIDTH = 16
_INPUT_GAIN = 3
_OUTPUT_GAIN = 8
"""Makes this branch learn faster than the pretrained layers, at the same learning rate."""


class ImageEncoder(nn.Module):
    """Computes offsets for the U-Net's first level and for its logits. They are 0 at first, and for no image."""

    def __init__(self, level_width: int) -> None:
        super().__init__()
        self.colours = nn.Conv2d(IMAGE_FEATURE_COUNT - 1, _WIDTH, 1)
        self.edges = nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1)
        self.level = nn.Conv2d(_WIDTH, level_width, 3, 2, 1)
        self.logits = nn.Conv2d(_WIDTH, 3, 1)
        for layer in (self.level, self.logits):
            for parameter in layer.parameters():
                nn.init.zeros_(parameter)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return B x `level_width` x H/2 x W/2 and B x 3 x H x W offsets for B x 4 x H x W image `features`."""
        colours = F.relu(self.colours(features[:, :-1]) * _INPUT_GAIN)
        hidden = colours + torch.relu(self.edges(colours) * _INPUT_GAIN)
        gain = features[:, -1:, :1, :1] * _OUTPUT_GAIN
        return self.level(hidden) * gain, self.logits(hidden) * gain
