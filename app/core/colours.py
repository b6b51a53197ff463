"""The colour type, and the background colour of all rendered images."""

Colour = tuple[int, int, int]
"""8-bit RGB."""

BACKGROUND_COLOUR = (18, 20, 24)
