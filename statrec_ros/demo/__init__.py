"""The demo: the real nodes in a rendered cell. The tests use it too."""
