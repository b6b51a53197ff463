"""Building blocks of the voxel networks."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Convolution = type[nn.Conv2d] | type[nn.Conv3d]


class Conv3d(nn.Conv3d):
    """A 3D convolution that always uses oneDNN on a CPU.

    For a single small volume, torch would select a fallback kernel that is five times slower.
    """

    def forward(self, x: Tensor) -> Tensor:
        if self.kernel_size == (1, 1, 1):  # a matrix product preserves the channels-last layout, and is faster
            return F.linear(x.permute(0, 2, 3, 4, 1), self.weight.flatten(1), self.bias).permute(0, 4, 1, 2, 3)
        has_onednn = (
            x.device.type == "cpu" and torch.backends.mkldnn.is_available() and not torch.onnx.is_in_onnx_export()
        )
        if not has_onednn or isinstance(self.padding, str):
            return super().forward(x)
        return torch.mkldnn_convolution(x, self.weight, self.bias, self.padding, self.stride, self.dilation, 1)


class ResidualBlock(nn.Module):
    """A residual block in 2D or 3D: a convolution of size 3 (`spread`), a ReLU, and one of size 1 (`mix`)."""

    def __init__(self, conv: Convolution, width: int) -> None:
        super().__init__()
        self.spread = conv(width, width, 3, padding=1)
        self.mix = conv(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.mix(self.spread(x).relu())


def make_blocks(conv: Convolution, width: int, block_count: int) -> nn.Sequential:
    """Build a sequence of `block_count` residual blocks with `width` channels."""
    return nn.Sequential(*(ResidualBlock(conv, width) for _ in range(block_count)))


def make_stem(width: int, block_count: int) -> nn.Sequential:
    """Build the first layers, from B x 4 x 64 x 64 crops to B x `width` x 32 x 32 features."""
    return nn.Sequential(
        nn.Conv2d(4, width, 4, 2, 1), nn.ReLU(inplace=True), *make_blocks(nn.Conv2d, width, block_count)
    )


def make_downsampling_stage(conv: Convolution, input_width: int, output_width: int, block_count: int) -> nn.Sequential:
    """Build a convolution that halves the resolution, followed by `block_count` residual blocks."""
    return nn.Sequential(conv(input_width, output_width, 2, 2), *make_blocks(conv, output_width, block_count))


class ConditionedUNet(nn.Module):
    """A U-Net in 2D or 3D, whose decoder is conditioned on a vector for each sample.

    `widths` are the channel counts of the levels, and `down` and `up` are their block counts. The layer names are keys
    in weight files: `told` projects the condition, and `narrow` reduces the channel count before upsampling.
    """

    def __init__(self, conv: Convolution, widths: Sequence[int], down: Sequence[int], up: Sequence[int]) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            make_downsampling_stage(conv, *pair, block_count)
            for pair, block_count in zip(pairwise(widths), down, strict=True)
        )
        self.told = nn.ModuleList(nn.Linear(64, output_width) for output_width in widths[1:])
        self.narrow = nn.ModuleList(
            conv(output_width, input_width, 1) for input_width, output_width in pairwise(widths)
        )
        self.up = nn.ModuleList(
            make_blocks(conv, width, block_count) for width, block_count in zip(widths, up, strict=True)
        )

    def encode(self, x: Tensor) -> list[Tensor]:
        """Return the input and the features of each coarser level."""
        levels = [x]
        for block in self.down:
            levels.append(block(levels[-1]))
        return levels

    def decode(self, levels: list[Tensor], condition: Tensor) -> Tensor:
        """Decode the encoder's `levels`, given a B x 64 `condition`, to features of the input's shape."""
        x = levels[-1]
        for level in reversed(range(len(self.down))):
            x = self.up[level + 1](x + self.told[level](condition).reshape(*x.shape[:2], *[1] * (x.ndim - 2)))
            x = levels[level] + F.interpolate(self.narrow[level](x), scale_factor=2.0).to(x.dtype)
        return self.up[0](x)


def to_channels_last(values: Tensor) -> Tensor:
    """Return B x C x ... `values` in the channels-last layout. Unlike a memory format, this exports to ONNX."""
    spatial_axes = range(2, values.ndim)
    return (
        values.permute(0, *spatial_axes, 1)
        .contiguous()
        .permute(0, values.ndim - 1, *(axis - 1 for axis in spatial_axes))
    )
