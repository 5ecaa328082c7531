"""Just-in-time compilation: the only user of numba's private API."""
