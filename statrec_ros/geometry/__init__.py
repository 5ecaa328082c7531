"""Poses, cameras, frames, TF, and the box and symmetry of a part."""
