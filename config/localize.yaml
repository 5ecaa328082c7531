# The defaults of localize.launch.py. Copy the file and pass it as params_file:=FILE.
# docs/reference.md lists every parameter.
/**:
  ros__parameters:
    # MoveIt ignores a pose's stamp, so a pose in a hand camera's frame goes wrong once the arm moves.
    target_frame: base_link
    models_dir: ~/.ros/statrec/models
    # Nearest and farthest distance in meters. Zeros derive it from the taught views.
    distance_range: [0.0, 0.0]
    # 0 means one a core, up to 4.
    threads: 0
    # On a live camera, 1.0 drops frames that are more than a second old. 0 means never.
    max_age: 0.0
    # A detection is pickable if it is this sure and this exact, in meters and radians.
    min_score: 0.99
    max_position_sigma: 0.005
    max_relative_sigma: 0.03
    max_angle_sigma: 0.05
