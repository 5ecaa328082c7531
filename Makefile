PYTHON ?= python3
BIN := .venv/bin
NEED_DATA = $(if $(DATA),,$(error Name the folder with the scenes: make $@ DATA=DIR))

.PHONY: setup demo test soak lint docs benchmark speed papers

setup: .venv/.ready

demo: setup
	$(BIN)/statrec demo

test: setup
	$(BIN)/python -m pytest

soak: setup
	$(BIN)/python -m pytest -s test/nodes/test_soak.py --soak-seconds 600

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: setup
	$(BIN)/python -m statrec_ros.report.reference > docs/parameters.md

benchmark: setup .venv-peers/.ready
	$(NEED_DATA)
	$(BIN)/python -m benchmarks.scenes --data $(DATA) --peer-python .venv-peers/bin/python

speed: setup
	$(NEED_DATA)
	$(BIN)/python -m benchmarks.speed --data $(DATA)

papers: setup .venv-peers/.ready
	$(NEED_DATA)
	$(BIN)/python -m benchmarks.papers --data $(DATA)

# COLCON_IGNORE keeps colcon from finding the environment's ROS packages.
.venv/.ready: setup.py $(wildcard statrec_ros/interfaces/*/*.msg)
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	touch .venv/COLCON_IGNORE
	$(BIN)/pip install --quiet --editable '.[ros,test,lint]'
	$(BIN)/python -m statrec_ros.interfaces
	touch $@

# The peers need OpenCV's contrib build, which cannot share an environment with the plain one.
.venv-peers/.ready:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet numpy scipy opencv-contrib-python-headless
	touch $@
