"""The same mixture in range images: its training, search and fit."""
