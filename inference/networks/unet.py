"""The fully convolutional backbone of the scan networks."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional as F


class ResidualBlock(nn.Module):
    """A 3 x 3 convolution with a skip connection.

    It has no normalisation, so a scan's output depends neither on its size nor on the rest of the batch.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        """Return B x C x H x W `x` plus its rectified convolution."""
        return x + self.conv(x).relu_()


class UNet(nn.Module):
    """A U-Net in which every level, including the first, halves the resolution.

    `inputs` is the input channel count, and `widths` are those of the levels. `down` and `up` are the residual block
    counts of each encoder and decoder level; the coarsest level has no decoder. The layer names are keys in weight
    files.
    """

    def __init__(self, inputs: int, widths: Sequence[int], down: Sequence[int], up: Sequence[int]) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(fine_width, coarse_width, 3, 2, 1),
                nn.ReLU(inplace=True),
                *map(ResidualBlock, [coarse_width] * block_count),
            )
            for (fine_width, coarse_width), block_count in zip(pairwise([inputs, *widths]), down, strict=True)
        )
        self.narrow = nn.ModuleList(
            nn.Conv2d(coarse_width, fine_width, 1) for fine_width, coarse_width in pairwise(widths)
        )
        self.up = nn.ModuleList(
            nn.Sequential(*map(ResidualBlock, [width] * block_count))
            for width, block_count in zip(widths[:-1], up, strict=True)
        )

    def forward(self, x: Tensor, first_level_offset: Tensor | None = None) -> list[Tensor]:
        """Return the features of each level for B x C x H x W `x`, starting with B x widths[0] x H/2 x W/2.

        `first_level_offset` is added to the output of the first encoder level.
        """
        levels: list[Tensor] = []
        for block in self.down:
            x = block(x)
            if first_level_offset is not None and not levels:
                x = x + first_level_offset
            levels.append(x)
        for level in reversed(range(len(self.up))):
            height, width = levels[level].shape[2:]
            coarse = F.interpolate(self.narrow[level](levels[level + 1]), scale_factor=2.0)
            levels[level] = self.up[level](levels[level] + coarse[..., :height, :width])
        return levels
