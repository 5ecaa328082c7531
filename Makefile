# Where ROS comes from: the install that this shell has sourced, else the wheels of jazzy or kilted.
# Each has an environment of its own, since their libraries must not mix.
ROS ?= $(if $(wildcard $(addsuffix /rclpy,$(subst :, ,$(PYTHONPATH)))),sourced,jazzy)

# A sourced ROS is compiled for the system's Python, and the wheels for none after .python-version.
PINNED_PYTHON := $(shell command -v python$$(cat .python-version))
PYTHON ?= $(or $(if $(filter sourced,$(ROS)),,$(PINNED_PYTHON)),python3)

ifeq ($(ROS),jazzy)
VENV := .venv
PACKAGES := '.[ros,test,lint]'
else ifeq ($(ROS),kilted)
VENV := .venv-kilted
PACKAGES := '.[ros-kilted,test,lint]'
else ifeq ($(ROS),sourced)
VENV := .venv-sourced
VENV_FLAGS := --system-site-packages
# ROS's messages are compiled for the system's NumPy. numba fails beside an older coverage.
NUMPY_MAJOR = $(shell $(PYTHON) -c 'import numpy; print(numpy.__version__[0])')
PACKAGES = '.[test,lint]' 'numpy==$(NUMPY_MAJOR).*' 'coverage>=7.6.1'
else
$(error ROS is '$(ROS)'. Give jazzy, kilted or sourced)
endif

BIN := $(VENV)/bin
NEED_DATA = $(if $(DATA),,$(error Name the folder with the scenes: make $@ DATA=DIR))

.PHONY: setup demo test soak lint docs benchmark speed cell-speed papers bounding-box fusion hand-eye

setup: $(VENV)/.ready

demo: setup
	$(BIN)/statrec demo

# The nodes' tests wait for other processes, so they have the machine to themselves.
test: setup
	$(BIN)/python -m pytest test/nodes
	$(BIN)/python -m pytest --ignore test/nodes --numprocesses 2 --dist loadfile

soak: setup
	$(BIN)/python -m pytest -s test/nodes/test_soak.py --soak-seconds 600

lint: setup
	$(BIN)/python -m ruff check .
	$(BIN)/python -m ruff format --check .
	$(BIN)/python -m mypy
	$(BIN)/lint-imports --no-cache

docs: setup
	$(BIN)/python docs/write_reference.py

benchmark: setup .venv-peers/.ready
	$(NEED_DATA)
	$(BIN)/python -m benchmarks.scenes --data $(DATA) --peer-python .venv-peers/bin/python

cell-speed: setup .venv-peers/.ready
	$(NEED_DATA)
	$(BIN)/python -m benchmarks.cell_speed $(CELLS) --data $(DATA) --peer-python .venv-peers/bin/python

speed bounding-box fusion hand-eye: setup
	$(NEED_DATA)
	$(BIN)/python -m benchmarks.$(subst -,_,$@) --data $(DATA)

papers: setup .venv-peers/.ready
	$(NEED_DATA)
	$(BIN)/python -m benchmarks.papers --data $(DATA)

# COLCON_IGNORE keeps colcon from finding the environment's ROS packages.
$(VENV)/.ready: setup.py $(wildcard statrec_ros/interfaces/*/*.msg)
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV_FLAGS) $(VENV)
	touch $(VENV)/COLCON_IGNORE
	$(BIN)/pip install --quiet --editable $(PACKAGES)
	$(BIN)/python -m statrec_ros.interfaces
	touch $@

# The peers need OpenCV's contrib build, which cannot share an environment with the plain one.
.venv-peers/.ready:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet numpy scipy trimesh opencv-contrib-python-headless
	touch $@
