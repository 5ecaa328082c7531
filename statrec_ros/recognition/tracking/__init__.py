"""What is carried from frame to frame: ids, poses, and the views of a resting part."""
