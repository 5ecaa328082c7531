"""Times of every feature, through the library, the command line and the node."""
