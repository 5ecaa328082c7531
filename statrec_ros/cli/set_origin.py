"""Move the frame whose poses a model reports."""

from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's arguments."""


def run(options: Namespace) -> None:
    """Run the command."""
    raise NotImplementedError
