"""What the densities observe in an image."""
