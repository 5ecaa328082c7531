"""Which views can be learned from, where the part is in them, and what more views add."""
