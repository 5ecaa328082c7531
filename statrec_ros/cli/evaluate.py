"""Score a model on posed views or a bag."""

from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's arguments."""


def run(options: Namespace) -> None:
    """Run the command."""
    raise NotImplementedError
