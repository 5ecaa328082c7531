"""From posed views to a model: view planning, reconstruction and the checks on both."""
