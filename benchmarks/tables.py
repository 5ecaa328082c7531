"""Markdown tables, printed row by row as they are measured."""


def header(*names: str) -> None:
    """Start a table."""
    print()
    row(*names)
    print("|---" * len(names) + "|")


def row(*cells: object) -> None:
    """None is printed as a dash."""
    texts = ("-" if cell is None else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def figure(value: float) -> str:
    """To three significant digits, without an exponent."""
    return f"{float(f'{value:.3g}'):g}"
