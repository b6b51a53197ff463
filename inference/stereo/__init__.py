"""Multi-view stereo: depth maps from PatchMatch, fused into a signed distance field."""
