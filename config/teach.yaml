# An example for teach.launch.py and train_from_bag.launch.py: edit a copy and pass it as
# params_file:=FILE. docs/reference.md lists every parameter.
# ROS refuses a list that mixes 0 and 0.5, so write 0.0.
/**:
  ros__parameters:
    name: bracket
    # A box around the part in meters, a few millimeters too large on each side.
    # Without it, training finds the box.
    size: [0.1, 0.07, 0.04]
    # The box's center in the object frame.
    center: [0.0, 0.0, 0.0]
    # Equal-looking turns about z: 1 for none, 6 for a nut, or continuous.
    symmetry: 1
    # Where the object frame is while teaching: x, y, z, roll, pitch, yaw in fixed_frame.
    # If TF has a frame for the part, give object_frame instead of these two.
    # With neither, training finds the part where the views converge.
    object_pose: [0.5, 0.0, 0.02, 0.0, 0.0, 0.0]
    fixed_frame: base_link
    # With false, views are taken only by calls to ~/capture.
    auto_capture: true
    # The directions that ~/next_views asks for: how many, and the lowest in radians.
    view_count: 50
    min_elevation: 0.35
    views_dir: ~/.ros/statrec/views
    models_dir: ~/.ros/statrec/models
