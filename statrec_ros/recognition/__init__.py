"""From views to a model, and from a frame to detections."""
