"""Classes that are taught without 3-D poses, and found by their appearance."""
