# Builds and tests the package as a robot would have it: in a workspace on a real ROS 2 install.
# This is where the launch files run. The steps are those of docs/install.md.
name: jazzy

on:
  push:
    branches: [main]
  pull_request:

jobs:
  colcon:
    runs-on: ubuntu-24.04
    container: ros:jazzy-ros-base
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    env:
      ROS_AUTOMATIC_DISCOVERY_RANGE: LOCALHOST
    steps:
      - uses: actions/checkout@v4
        with:
          path: src/statrec_ros
      - name: Install the dependencies
        run: |
          apt-get update
          rosdep update --rosdistro jazzy
          rosdep install --from-paths src --ignore-src -y
          python3 -m venv --system-site-packages /opt/statrec-env
          /opt/statrec-env/bin/pip install "numpy==$(python3 -c 'import numpy; print(numpy.__version__)')" \
              'coverage>=7.6.1' mcap 'numba<0.69' Pillow PyWavelets rosbags threadpoolctl zstandard
      - name: Build
        run: |
          source /opt/ros/jazzy/setup.bash
          /opt/statrec-env/bin/python -m colcon build --packages-select statrec_ros
      - name: Test
        run: |
          source install/setup.bash
          /opt/statrec-env/bin/python -m colcon test --packages-select statrec_ros \
              --event-handlers console_direct+ --return-code-on-test-failure
