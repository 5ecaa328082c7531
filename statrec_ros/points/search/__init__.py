"""The global searches: from an image's edge points to a few coarse poses."""
