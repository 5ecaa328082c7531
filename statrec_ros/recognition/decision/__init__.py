"""Whether a refined pose is the part, and how exact it is."""
