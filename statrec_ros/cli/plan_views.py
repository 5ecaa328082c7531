"""Write the camera poses from which to teach a part."""

from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's arguments."""


def run(options: Namespace) -> None:
    """Run the command."""
    raise NotImplementedError
