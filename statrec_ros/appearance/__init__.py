"""The mixture density of wavelet features (Pösl and Niemann), its training and its search."""
