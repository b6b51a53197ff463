"""Typed records of what a reader had to guess or omit, because the source does not state it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto

from scanmend.app.core.errors import ScanmendError


class AssumptionKind(Enum):
    """The subject of an `Assumption`. Code tests the kind, and never the description."""

    GUESSED_UNIT = auto()
    NOMINAL_CAMERA = auto()
    SCALED_CAMERA = auto()
    PANORAMA = auto()
    MIRRORED_GRID = auto()
    RESTORED_GRID = auto()
    EMPTY_GRID = auto()
    INVALID_POSE = auto()
    OMITTED_IMAGE = auto()
    MISSING_CAMERAS = auto()
    RECOVERED_CAMERAS = auto()
    UNVERIFIED_CAMERAS = auto()
    PREDICTED_MASKS = auto()
    REPAIRED_MASKS = auto()
    OUTDATED_MASKS = auto()


@dataclass(frozen=True)
class Assumption:
    """One guess or omission, with its `description` for users and the `error` that forced it, if any."""

    kind: AssumptionKind
    description: str
    error: ScanmendError | None = field(default=None, compare=False)


def find_assumption(assumptions: Iterable[Assumption], kind: AssumptionKind) -> Assumption | None:
    """Return the first of `assumptions` that is of `kind`, or None."""
    return next((assumption for assumption in assumptions if assumption.kind is kind), None)


def describe_assumptions(assumptions: Iterable[Assumption]) -> tuple[str, ...]:
    """Return the description of each of `assumptions`."""
    return tuple(assumption.description for assumption in assumptions)
