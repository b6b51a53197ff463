"""The table of inspected parts, as the window, the command line and the report show it."""

import math
from collections import Counter
from collections.abc import Iterable

from scanmend.app.core.counts import format_count
from scanmend.app.tasks.poses.deviation import PartDeviation, Verdict

PART_COLUMNS = ("Id", "Part", "Result", "Deviation, mm", "RMS, mm", "In tolerance", "Measured", "Points")


def format_part_row(part: PartDeviation, tolerance_mm: float) -> list[str]:
    """Return the cells of `part` for `PART_COLUMNS`."""
    if part.deviation is None:
        deviation = "none"
    elif math.isinf(part.deviation):
        deviation = "material missing"
    else:
        deviation = f"{1000 * part.deviation:+z.2f}"
    return [
        str(part.pose.id),
        part.name,
        part.classify(tolerance_mm / 1000).value,
        deviation,
        "none" if part.rms is None else f"{1000 * part.rms:.2f}",
        f"{part.compute_fraction_within(tolerance_mm / 1000):.1%}",
        f"{part.coverage:.0%}",
        f"{len(part.known_distances):,}",
    ]


def format_verdict_counts(verdicts: Iterable[Verdict]) -> str:
    """Return a summary such as "3 parts: 2 pass, 1 fail"."""
    if not (counts := Counter(verdicts)):
        return "No parts"
    details = ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict if counts[verdict])
    return f"{format_count(counts.total(), 'part')}: {details}"
