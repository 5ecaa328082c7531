"""Poses, cameras, frames and the box around a part."""
