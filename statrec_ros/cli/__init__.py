"""The `statrec` command: a module for each of its commands."""
