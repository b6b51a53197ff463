"""Select the sections of a benchmark by the names on its command line."""

import sys
from collections.abc import Mapping, Sequence


def select_sections[Section](sections: Mapping[str, Section], names: Sequence[str]) -> list[Section]:
    """Return the `sections` that `names` lists, or all of them if it is empty. Exit if a name is unknown."""
    if unknown_names := [name for name in names if name not in sections]:
        sys.exit(f"Unknown section {unknown_names[0]!r}. Choose from {', '.join(sections)}.")
    return [section for name, section in sections.items() if not names or name in names]
