"""The verdict on a model, from views that it has not seen."""
