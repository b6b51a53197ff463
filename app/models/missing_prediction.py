"""The error that distinguishes an absent prediction from a failed one."""

from scanmend.app.core.errors import ScanmendError


class MissingPredictionError(ScanmendError):
    """A source of predictions has none for an item. Many tools write nothing if they detect nothing."""
