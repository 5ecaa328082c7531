"""What the nodes and the commands both do."""
