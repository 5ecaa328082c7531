"""The point mixture of Hornegger and Niemann (1995): its density, training and search."""
