"""Promptable segmentation with Segment Anything 2.1 (SAM)."""
