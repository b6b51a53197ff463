"""The hyperparameters that distinguish the sizes of SAM 2.1."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True, kw_only=True)
class SamConfig:
    """The structure of the image encoder. Layer widths follow from the weights."""

    input_size: int
    """The height and width of the training images."""
    stage_block_counts: Sequence[int]
    stage_head_counts: Sequence[int]
    stage_window_sizes: Sequence[int]
    global_block_indices: Sequence[int]
    """The blocks whose attention is not windowed."""

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Self:
        """Read the `content` of a checkpoint's config.json, in the format of transformers."""
        backbone = content["vision_config"]["backbone_config"]
        return cls(
            input_size=content["prompt_encoder_config"]["image_size"],
            stage_block_counts=backbone["blocks_per_stage"],
            stage_head_counts=backbone["num_attention_heads_per_stage"],
            stage_window_sizes=backbone["window_size_per_stage"],
            global_block_indices=backbone["global_attention_blocks"],
        )
