"""The theme, and factories for common widgets."""
