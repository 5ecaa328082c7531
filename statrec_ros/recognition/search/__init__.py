"""From a frame to refined poses, by the cheapest stage that finds them."""
