"""Print benchmark results as Markdown tables."""


def print_row(*values: object) -> None:
    """Print `values` as a table row, with floats rounded to three decimals."""
    texts = (f"{value:.3f}" if isinstance(value, float) else str(value) for value in values)
    print("|", " | ".join(texts), "|", flush=True)


def print_header(*titles: str) -> None:
    """Start a table whose columns have `titles`."""
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))
