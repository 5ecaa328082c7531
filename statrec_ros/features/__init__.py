"""What the densities observe: edges, corners, color, wavelets and range."""
