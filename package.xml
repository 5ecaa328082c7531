<?xml version="1.0"?>
<package format="3">
  <name>statrec_ros</name>
  <version>0.1.0</version>
  <description>Learns parts from posed hand-camera views and publishes their 6-DoF poses.</description>
  <maintainer email="maintainers@users.noreply.statrecros.example">Statrecros maintainers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>python3-venv</buildtool_depend>

  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>rviz2</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <exec_depend version_gte="4.1.0">vision_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>

  <!-- mcap, numba, rosbags, threadpoolctl and zstandard come from pip: see docs/install.md. -->
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-opencv</exec_depend>
  <exec_depend>python3-pil</exec_depend>
  <exec_depend>python3-scipy</exec_depend>
  <exec_depend>python3-tqdm</exec_depend>
  <exec_depend>python3-transforms3d</exec_depend>
  <exec_depend>python3-yaml</exec_depend>

  <!-- The tests also need PyWavelets from pip. -->
  <test_depend>python3-hypothesis</test_depend>
  <test_depend>python3-pytest</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
