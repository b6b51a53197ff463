"""SAM's mask decoder as a `Graph`, with its matrix products reordered so that it runs at interactive rates.

About ten tokens attend to the image's N feature cells, and the cells attend to the tokens. The reference code
projects every cell for each attention layer. Here the projections are folded into the tokens, which gives the same
result for half the arithmetic. The image features stay channels-last, so that no large tensor is transposed.
"""

import numpy as np

from scanmend.inference.sam.graph import Graph, Layer, Value, apply_affine

MASK_COUNT = 4
_WIDTH = 256
_HEAD_COUNT = 8
_BLOCK_COUNT = 2
_TRANSFORMER_EPSILON = 1e-5
_CONVOLUTION_EPSILON = 1e-6


def build_decoder(weights: Layer) -> Graph:
    """Build the graph from an image's features and a prompt to 4 x 16N mask logits and their 1 x 4 predicted IoUs.

    The inputs are the three outputs of `build_encoder`, the N x 256 position embeddings of the cells, the T x 256
    prompt tokens, and the embedding of the previous mask, as N x 256 or 1 x 256. The logits are in the order of the
    encoder's last output.
    """
    graph, decoder = Graph(), weights / "mask_decoder"
    cells, quarters, sixteenths, positions, prompt_tokens, dense_prompt = (graph.add_input() for _ in range(6))
    output_tokens = np.vstack([decoder[f"{name}.weight"] for name in ("obj_score_token", "iou_token", "mask_tokens")])
    initial_tokens = graph.add_node("Concat", output_tokens, prompt_tokens, axis=0)
    tokens, image = _apply_transformer(decoder / "transformer", initial_tokens, cells + dense_prompt, positions)
    image = _upscale_cells(decoder / "upscale_conv1", image) + quarters
    image = (decoder / "upscale_layer_norm").apply_layer_norm(image, _CONVOLUTION_EPSILON).apply_operator("Gelu")
    image = (_upscale_cells(decoder / "upscale_conv2", image) + sixteenths).apply_operator("Gelu")
    filters = [
        (decoder / "output_hypernetworks_mlps" / index).apply_mlp(tokens.slice_axes([2 + index], [3 + index]), "Relu")
        for index in range(MASK_COUNT)
    ]
    logits = graph.add_node("Concat", *filters, axis=0) @ image.transpose(1, 0)
    scores = (decoder / "iou_prediction_head").apply_mlp(tokens.slice_axes([1], [2]), "Relu")
    return graph.set_outputs(logits, scores.apply_operator("Sigmoid"))


def build_mask_encoder(weights: Layer) -> Graph:
    """Build the graph from the 16N logits of one mask, in the decoder's order, to their N x 256 embedding."""
    graph, layers = Graph(), weights / "prompt_encoder.mask_embed"
    rows = graph.add_input()
    for index in (1, 2):
        kernel = layers[f"conv{index}.weight"]
        matrix = kernel.transpose(0, 2, 3, 1).reshape(len(kernel), -1)
        rows = apply_affine(rows.reshape(-1, matrix.shape[1]), matrix, layers[f"conv{index}.bias"])
        rows = (layers / f"layer_norm{index}").apply_layer_norm(rows, _CONVOLUTION_EPSILON).apply_operator("Gelu")
    return graph.set_outputs((layers / "conv3").apply_linear(rows))


def _apply_transformer(
    transformer: Layer, initial_tokens: Value, image: Value, positions: Value
) -> tuple[Value, Value]:
    """Apply the two-way transformer, in which `initial_tokens` are also the tokens' position embeddings."""

    def normalise_rows(layer: Layer, rows: Value) -> Value:
        return layer.apply_layer_norm(rows, _TRANSFORMER_EPSILON)

    tokens = initial_tokens
    for index in range(_BLOCK_COUNT):
        block = transformer / "layers" / index
        if index == 0:
            tokens = _apply_self_attention(block / "self_attn", tokens, tokens)
        else:
            tokens += _apply_self_attention(block / "self_attn", tokens + initial_tokens, tokens)
        tokens = normalise_rows(block / "layer_norm1", tokens)
        image_with_position = image + positions
        tokens += _attend_tokens_to_image(
            block / "cross_attn_token_to_image", tokens + initial_tokens, image_with_position, image
        )
        tokens = normalise_rows(block / "layer_norm2", tokens)
        tokens = normalise_rows(block / "layer_norm3", tokens + (block / "mlp").apply_mlp(tokens, "Relu"))
        image += _attend_image_to_tokens(
            block / "cross_attn_image_to_token", tokens + initial_tokens, tokens, image_with_position
        )
        image = normalise_rows(block / "layer_norm4", image)
    tokens += _attend_tokens_to_image(
        transformer / "final_attn_token_to_image", tokens + initial_tokens, image + positions, image
    )
    return normalise_rows(transformer / "layer_norm_final_attn", tokens), image


def _upscale_cells(layer: Layer, rows: Value) -> Value:
    """Apply a 2 x 2 transposed convolution, which is one linear map from a cell to its quarters."""
    input_width, output_width = layer["weight"].shape[:2]
    matrix = layer["weight"].transpose(2, 3, 1, 0).reshape(-1, input_width)
    return apply_affine(rows, matrix, np.tile(layer["bias"], 4)).reshape(-1, output_width)


def _project_heads(layer: Layer, tokens: Value) -> Value:
    """Apply `layer` to T x C `tokens`, and return heads x T x D."""
    return layer.apply_linear(tokens).reshape(-1, _HEAD_COUNT, len(layer.matrix) // _HEAD_COUNT).transpose(1, 0, 2)


def _split_heads(matrix: np.ndarray, *, is_scaled: bool = False) -> np.ndarray:
    """Reshape a (heads * D) x C `matrix` to heads x D x C. If `is_scaled`, divide it by the square root of D."""
    head_width = len(matrix) // _HEAD_COUNT
    return matrix.reshape(_HEAD_COUNT, head_width, -1) * (head_width**-0.5 if is_scaled else 1)


def _apply_self_attention(attention: Layer, tokens_with_position: Value, tokens: Value) -> Value:
    queries, keys, values = (
        (attention / name).apply_linear(rows).reshape(1, -1, _WIDTH)
        for name, rows in (("q_proj", tokens_with_position), ("k_proj", tokens_with_position), ("v_proj", tokens))
    )
    attended = queries.apply_operator("MultiHeadAttention", keys, values, num_heads=_HEAD_COUNT)
    return (attention / "o_proj").apply_linear(attended.reshape(-1, _WIDTH))


def _attend_tokens_to_image(attention: Layer, tokens: Value, image_with_position: Value, image: Value) -> Value:
    """Return the attention output of T `tokens` over the image. The softmax cancels the key bias, so it is omitted."""
    queries = _project_heads(attention / "q_proj", tokens) @ _split_heads(attention["k_proj.weight"], is_scaled=True)
    logits = queries.reshape(-1, _WIDTH) @ image_with_position.transpose(1, 0)
    attended = (logits.apply_operator("Softmax", axis=-1) @ image).reshape(_HEAD_COUNT, -1, _WIDTH)
    values, bias = attended @ _split_heads(attention["v_proj.weight"]).mT, attention["v_proj.bias"]
    return (attention / "o_proj").apply_linear(values.transpose(1, 0, 2).reshape(-1, len(bias)) + bias)


def _attend_image_to_tokens(
    attention: Layer, tokens_with_position: Value, tokens: Value, image_with_position: Value
) -> Value:
    """Return the attention output of the image over `tokens`. Its weights sum to 1, so the values absorb the bias."""
    keys = _project_heads(attention / "k_proj", tokens_with_position)
    logits = keys @ _split_heads(attention["q_proj.weight"], is_scaled=True) @ image_with_position.transpose(1, 0)
    logits += keys @ _split_heads(attention["q_proj.bias"], is_scaled=True)
    values = _project_heads(attention / "v_proj", tokens) @ _split_heads(attention["o_proj.weight"].T)
    values += attention["o_proj.bias"] / _HEAD_COUNT
    attention_weights = logits.apply_operator("Softmax", axis=1).apply_operator("Flatten", axis=2)
    return attention_weights.transpose(1, 0) @ values.reshape(-1, _WIDTH)
