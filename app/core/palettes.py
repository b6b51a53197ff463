"""The overlay colours of label layers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from scanmend.app.core.colours import Colour
from scanmend.inference.label_values import ANY_PART, ARTEFACT, UNKNOWN, UNKNOWN_PART

# Okabe and Ito's colours, then Tol's: the first ones are distinguishable with every common colour blindness.
VERMILION, SKY, YELLOW, GREEN, PURPLE = (255, 94, 20), (86, 180, 233), (240, 228, 66), (0, 178, 130), (214, 121, 177)
INSTANCE_COLOURS = (
    *((230, 159, 0), SKY, GREEN, YELLOW, (40, 120, 220), VERMILION, PURPLE),
    *((153, 221, 255), (187, 204, 51), (255, 170, 187), (150, 110, 240), (68, 220, 200), (238, 102, 119)),
)
UNKNOWN_COLOUR = (225, 30, 255)
"""Saturated, so that even a translucent layer of it differs from the bluish greys of depth."""


@dataclass(frozen=True)
class Palette(ABC):
    """A mapping from the values of a layer to overlay colours."""

    @abstractmethod
    def build_table(self, opacity: float) -> np.ndarray:
        """Return the N x 4 uint8 RGBA of each value, with straight alpha, for an `opacity` from 0 to 1."""


@dataclass(frozen=True)
class MaskPalette(Palette):
    """One colour for the set pixels of a mask."""

    colour: Colour = YELLOW
    opacity_gain: float = 1.0
    """The factor on the opacity that the user selected."""
    unknown_alpha: int = 210
    """The alpha of unknown pixels at an opacity of 1."""

    def build_table(self, opacity: float) -> np.ndarray:
        """Return 256 x 4 RGBA."""
        table = np.zeros((256, 4), np.uint8)
        table[ARTEFACT] = *self.colour, 255 * min(self.opacity_gain * opacity, 1)
        table[UNKNOWN] = *UNKNOWN_COLOUR, self.unknown_alpha * opacity
        return table


@dataclass(frozen=True)
class InstancePalette(Palette):
    """Colours that repeat over the instance ids."""

    colours: tuple[Colour, ...] = INSTANCE_COLOURS
    unknown_alpha: int = 170
    """The alpha of unknown pixels at an opacity of 1."""
    foreground_alpha: int = 200
    """The alpha of `ANY_PART` pixels, which are white, at an opacity of 1."""

    def build_table(self, opacity: float) -> np.ndarray:
        """Return 65536 x 4 RGBA."""
        table = np.zeros((UNKNOWN_PART + 1, 4), np.uint8)
        table[1:, :3], table[1:, 3] = np.resize(self.colours, (UNKNOWN_PART, 3)), 255 * opacity
        table[UNKNOWN_PART] = *UNKNOWN_COLOUR, self.unknown_alpha * opacity
        table[ANY_PART] = 255, 255, 255, self.foreground_alpha * opacity
        return table
