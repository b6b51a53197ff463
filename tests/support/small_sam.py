"""SAM's architecture at a small size with random weights, so that tests need no download."""

import torch


def create_small_sam():
    """Return a seeded `Sam2Model` for 256 x 256 images."""
    from transformers import Sam2Config, Sam2Model

    torch.manual_seed(0)
    backbone = {
        "model_type": "sam2_hiera_det_model",
        "hidden_size": 8,
        "image_size": [256, 256],
        "embed_dim_per_stage": [8, 16, 32, 64],
        "blocks_per_stage": [1, 1, 3, 1],
        "global_attention_blocks": [4],
    }
    config = Sam2Config(
        vision_config={
            "backbone_config": backbone,
            "backbone_channel_list": [64, 32, 16, 8],
            "backbone_feature_sizes": [[64, 64], [32, 32], [16, 16]],
        },
        prompt_encoder_config={"image_size": 256},
        mask_decoder_config={"mlp_dim": 64, "dynamic_multimask_via_stability": False},
    )
    network = Sam2Model(config).eval()
    with torch.no_grad():
        for weight in network.parameters():  # no zero bias or unit gain, which would hide a term left out
            weight += 0.08 * torch.randn_like(weight)
    return network
