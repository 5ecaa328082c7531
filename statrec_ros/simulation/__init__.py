"""The rendered cell behind the demo and the tests."""
