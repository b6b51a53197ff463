"""Counts in messages."""


def format_count(count: int, noun: str) -> str:
    """Return "1 scan" or "1,200 scans" for the singular `noun`, whose plural must end in an added "s"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
