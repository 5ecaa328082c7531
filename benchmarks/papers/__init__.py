"""The wavelet paper's experiments, and those that go beyond it."""
