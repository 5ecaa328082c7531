"""The 1995 paper's own setting: corners only, an orthographic camera, two axes and no scale."""
