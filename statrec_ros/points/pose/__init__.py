"""EM for one pose under the perspective camera, and what the fit says about it."""
