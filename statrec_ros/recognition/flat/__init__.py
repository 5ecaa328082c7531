"""Flat parts by their edges, in the image and on a known table."""
