"""SAM's image encoder, a Hiera transformer with a feature pyramid, as a `Graph`.

Feature maps are square, and are stored as N x C rows in row-major order.
"""

import cv2
import numpy as np

from scanmend.inference.sam.config import SamConfig
from scanmend.inference.sam.graph import Graph, Layer, Value, apply_affine

INPUT_SIZE_MULTIPLE = 32
"""The stride of the encoder's last stage."""
_PATCH_STRIDE = 4
_PATCH_PADDING = 3
_EPSILON = 1e-6


def build_encoder(weights: Layer, config: SamConfig, input_size: int) -> Graph:
    """Build the graph from a normalised 1 x 3 x `input_size` x `input_size` image to the decoder's features.

    With N cells of 16 x 16 pixels, the outputs are the N x 256 cells, their 4N x 64 quarters, and the
    16N x 32 quarters of those. The quarters of a cell are consecutive.
    """
    graph, backbone = Graph(), weights / "vision_encoder.backbone"
    projection, size = backbone / "patch_embed.projection", input_size // _PATCH_STRIDE
    patches = graph.add_input().apply_operator(
        "Conv", projection["weight"], projection["bias"], strides=[_PATCH_STRIDE] * 2, pads=[_PATCH_PADDING] * 4
    )
    rows = patches.reshape(-1, size * size).transpose(1, 0) + _compute_position_embeddings(backbone, size)
    stage_outputs, block_index = [], 0
    for stage, block_count in enumerate(config.stage_block_counts):
        for index_in_stage in range(block_count):
            is_pooling = stage > 0 and index_in_stage == 0
            is_global = block_index in config.global_block_indices
            rows = _apply_block(
                backbone / "blocks" / block_index,
                rows,
                size=size,
                window_size=size if is_global else config.stage_window_sizes[stage - is_pooling],
                head_count=config.stage_head_counts[stage],
                is_pooling=is_pooling,
            )
            size, block_index = size // (1 + is_pooling), block_index + 1
        stage_outputs.append(rows)
    return graph.set_outputs(*_apply_neck(weights, stage_outputs, 2 * size))


def _compute_position_embeddings(backbone: Layer, size: int) -> np.ndarray:
    """Return size² x C embeddings: a bicubic upsampling of the global ones, plus a tiling of a window's."""
    background, window = backbone["pos_embed"][0], backbone["pos_embed_window"][0]
    identity = np.eye(background.shape[1], dtype=np.float32)
    interpolation = cv2.resize(identity, (len(identity), size), interpolation=cv2.INTER_CUBIC)
    embeddings = interpolation @ background @ interpolation.T + np.tile(window, (size // window.shape[1],) * 2)
    return embeddings.reshape(len(embeddings), -1).T


def _apply_block(block: Layer, rows: Value, *, size: int, window_size: int, head_count: int, is_pooling: bool) -> Value:
    """Apply one transformer block to a `size` x `size` map. If `is_pooling`, the result has half that size."""
    normalised = (block / "layer_norm1").apply_layer_norm(rows, _EPSILON)
    matrices, biases = np.split(block["attn.qkv.weight"], 3), np.split(block["attn.qkv.bias"], 3)
    output_width, input_width = matrices[0].shape
    windows = _partition_windows(normalised, size, window_size, input_width)
    queries, keys, values = (apply_affine(windows, *pair) for pair in zip(matrices, biases, strict=True))
    keys, values = (projected.reshape(-1, window_size**2, output_width) for projected in (keys, values))
    if is_pooling:
        rows = _pool_maximum((block / "proj").apply_linear(normalised), size, output_width)
        queries = _pool_maximum(queries, window_size, output_width)
        size, window_size = size // 2, window_size // 2
    attended = queries.reshape(-1, window_size**2, output_width).apply_operator(
        "MultiHeadAttention", keys, values, num_heads=head_count
    )
    rows = rows + (block / "attn.proj").apply_linear(_merge_windows(attended, size, window_size, output_width))
    return rows + (block / "mlp").apply_mlp((block / "layer_norm2").apply_layer_norm(rows, _EPSILON), "Gelu")


def _partition_windows(rows: Value, size: int, window_size: int, width: int) -> Value:
    """Pad a `size` x `size` map of `width` channels with zeros, and order its rows by window."""
    if padding := -size % window_size:
        rows = rows.reshape(size, size, width).apply_operator("Pad", np.array([0, 0, 0, padding, padding, 0], np.int64))
    window_count = (size + padding) // window_size
    return rows.reshape(window_count, window_size, window_count, -1).transpose(0, 2, 1, 3).reshape(-1, width)


def _merge_windows(windows: Value, size: int, window_size: int, width: int) -> Value:
    """Invert `_partition_windows`."""
    window_count = -(-size // window_size)
    grid = windows.reshape(window_count, window_count, window_size, -1).transpose(0, 2, 1, 3)
    if size % window_size:
        grid = grid.reshape(window_count * window_size, -1, width).slice_axes((0, 0), (size, size))
    return grid.reshape(-1, width)


def _pool_maximum(rows: Value, size: int, width: int) -> Value:
    """Apply 2 x 2 max pooling to consecutive `size` x `size` maps of `width` channels."""
    for stride in (size * width, width):
        rows = rows.reshape(-1, 2, stride).apply_operator("ReduceMax", np.array([1], np.int64))
    return rows.reshape(-1, width)


def _apply_neck(weights: Layer, stage_outputs: list[Value], grid_size: int) -> tuple[Value, Value, Value]:
    """Return the outputs of `build_encoder`. `grid_size` is the size of the third of the four `stage_outputs`."""
    laterals = [weights / "vision_encoder.neck.convs" / index for index in (3, 2, 1, 0)]
    width, half_size = len(laterals[0].matrix), grid_size // 2

    def project_stage(stage: int) -> Value:
        # Two linear maps in sequence are one, which avoids a 256-channel map at the finest scales.
        lateral, reduction = laterals[stage], weights / f"mask_decoder.conv_s{stage}"
        bias = reduction.matrix @ lateral["bias"] + reduction["bias"]
        return apply_affine(stage_outputs[stage], reduction.matrix @ lateral.matrix, bias)

    top_down = laterals[3].apply_linear(stage_outputs[3]) + weights["no_memory_embedding"][0]
    cells = laterals[2].apply_linear(stage_outputs[2]).reshape(half_size, 2, half_size, 2, width)
    cells += top_down.reshape(half_size, 1, half_size, 1, width)
    quarters = project_stage(1).reshape(grid_size, 2, grid_size, -1).transpose(0, 2, 1, 3)
    sixteenths = project_stage(0).reshape(grid_size, 2, 2, grid_size, 2, -1).transpose(0, 3, 1, 4, 2, 5)
    return cells.reshape(-1, width), quarters.reshape(-1, width // 4), sixteenths.reshape(-1, width // 8)
