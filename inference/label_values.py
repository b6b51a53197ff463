"""The reserved values of label images: uint8 for artefact masks, and uint16 for part instance ids."""

KEEP = 0
UNKNOWN = 128
ARTEFACT = 255

BACKGROUND = 0
ANY_PART = 65534
"""Foreground whose instances are not known."""
UNKNOWN_PART = 65535
