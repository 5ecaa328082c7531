"""What registered depth adds to the images, or finds without them."""
