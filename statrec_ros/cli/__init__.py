"""The `statrec` command."""
