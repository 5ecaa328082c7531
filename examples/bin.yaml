# The inside of the simulated bin.
frame: base_link
center: [0.5, 0, 0.05]
size: [0.3, 0.22, 0.1]
walls: true
