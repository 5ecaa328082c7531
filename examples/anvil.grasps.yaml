# A suction cup on a long stem, on each face of the anvil that is large enough.
underside:
  position: [-0.008, 0, -0.021]
  approach: [0, 0, 1]
  cup: &cup {diameter: 0.01}
  body: &body {diameter: 0.04, setback: 0.1}
underside_nose: {position: [0.022, 0, -0.021], approach: [0, 0, 1], cup: *cup, body: *body}
underside_heel: {position: [-0.034, 0, -0.021], approach: [0, 0, 1], cup: *cup, body: *body}
plate: {position: [0.008, 0, -0.005], approach: [0, 0, -1], cup: *cup, body: *body}
plate_nose: {position: [0.026, 0, -0.005], approach: [0, 0, -1], cup: *cup, body: *body}
plate_left: {position: [-0.012, 0.024, -0.013], approach: [0, -1, 0], cup: *cup, body: *body}
plate_right: {position: [-0.012, -0.024, -0.013], approach: [0, 1, 0], cup: *cup, body: *body}
plate_heel: {position: [-0.046, 0, -0.013], approach: [1, 0, 0], cup: *cup, body: *body}
nose_left: {position: [0.031, 0.012, -0.013], approach: [-0.625, -0.781, 0], cup: *cup, body: *body}
nose_right: {position: [0.031, -0.012, -0.013], approach: [-0.625, 0.781, 0], cup: *cup, body: *body}
block: {position: [-0.023, -0.006, 0.021], approach: [0, 0, -1], cup: *cup, body: *body}
block_left: {position: [-0.023, 0.006, 0.009], approach: [0, -1, 0], cup: *cup, body: *body}
block_right: {position: [-0.023, -0.018, 0.009], approach: [0, 1, 0], cup: *cup, body: *body}
block_front: {position: [-0.01, -0.006, 0.009], approach: [-1, 0, 0], cup: *cup, body: *body}
