"""From a frame to detections: propose, refine, verify, decide, track and report."""
