"""Learning the states from taught views, and what they say about the views and the table."""
