"""The wavelet paper: a mixture density of local features, its training and its search."""
