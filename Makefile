VENV ?= .venv
DATA ?= $(BIO_VISION_DATA)
BIN := $(VENV)/bin
CONDA ?= $(firstword $(foreach each,micromamba mamba conda,$(shell command -v $(each))))

# A sourced ROS is used as it is. Without one, ROS comes from wheels.
ROS := $(or $(ROS_DISTRO),wheels)
READY := $(VENV)/.ready-$(ROS)

# The newest Python that ROS has wheels for.
PINNED := $(shell cat .python-version)
ifeq ($(ROS),wheels)
INTERPRETER = $(or $(PYTHON),$(shell command -v python$(PINNED)),python3)
else
# An installed ROS needs its own Python, which pyenv would swap for ours inside this folder.
INTERPRETER = $(or $(PYTHON),env -C / python3)
endif

# Where torch comes from. PyPI's brings 4 GB of CUDA, so it is only for a machine with the driver.
# conda-forge's brings its own Python, which an installed ROS cannot use.
NVIDIA := $(shell PATH="$$PATH:/sbin" ldconfig -p 2>/dev/null | grep libcuda.so.1)
TORCH ?= $(if $(NVIDIA),pypi,$(if $(ROS_DISTRO)$(PYTHON),cpu,$(if $(CONDA),conda-forge,cpu)))
TORCH_CPU_INDEX ?= https://download.pytorch.org/whl/cpu
$(if $(filter $(TORCH),pypi cpu conda-forge),,$(error TORCH must be pypi, cpu or conda-forge))

.PHONY: setup media mesa test gazebo test-gazebo lint demo bench reference

setup: $(READY) media

# pip must not see the system's packages: it would keep those that were built for NumPy 1.
system_packages = sed -i 's/^\(include-system-site-packages =\).*/\1 $(1)/' $(VENV)/pyvenv.cfg
# scikit-learn imports pandas if it can, and pandas the other two. The system's would fail.
SHADOWS := pandas bottleneck numexpr

# Each mark is written last, so a set-up that was cut short runs again.
$(READY): setup.py bio_vision/nodes/launch/registry.py $(VENV)/.made-for-$(ROS)
ifeq ($(ROS),wheels)
	$(BIN)/python -m pip install --editable '.[dev,bench,ros-wheels]'
	$(MAKE) $(VENV)/.messages
else
	$(call system_packages,false)
	$(BIN)/python -I -m pip install --editable '.[dev,bench]' $(SHADOWS)
	$(call system_packages,true)
endif
	$(BIN)/python -c 'import cv2, rclpy, tf2_msgs.msg, vision_msgs.msg'
	touch $@

ifeq ($(ROS),wheels)
MESSAGES := $(wildcard interfaces/*.* interfaces/*/*.* interfaces/*/msg/*)
$(READY): $(MESSAGES)
$(VENV)/.messages: $(MESSAGES)
	interfaces/build.sh $(VENV)
	touch $@
endif

# The wheels' libraries would shadow those of an installed ROS, so the two never share a folder.
$(VENV)/.made-for-$(ROS): | $(BIN)/pip
	$(if $(wildcard $(VENV)/.made-for-*),$(error $(VENV) was made for another ROS: delete it, or set VENV))
ifeq ($(TORCH),cpu)
	$(BIN)/python -I -m pip install --index-url $(TORCH_CPU_INDEX) torch torchvision \
	|| echo "WARNING: no CPU build of torch was had, so PyPI's follows, with CUDA. See docs/install.md."
endif
	touch $(VENV)/COLCON_IGNORE $@

$(BIN)/pip:
ifeq ($(TORCH),conda-forge)
	$(if $(CONDA),,$(error TORCH=conda-forge needs micromamba, mamba or conda))
	rm -rf $(VENV)/conda
	$(CONDA) create --yes --quiet --prefix $(abspath $(VENV))/conda --override-channels \
	--channel conda-forge python=$(PINNED) 'pytorch=*=cpu_generic*' 'torchvision=*=cpu*'
	$(VENV)/conda/bin/python -m venv --system-site-packages $(VENV)
	@# conda's NumPy shares torch's OpenMP threads, which we cannot hold to one: runs would differ.
	$(BIN)/python -m pip install --ignore-installed numpy
else
ifeq ($(ROS),wheels)
	@$(INTERPRETER) -c 'import sys; sys.exit(not 12 <= sys.version_info.minor <= $(PINNED:3.%=%))' \
	|| { echo "Without a sourced ROS, this needs Python 3.12 to $(PINNED): set PYTHON=, or install micromamba."; exit 1; }
endif
	$(INTERPRETER) -m venv $(abspath $(VENV))
endif

apt_install = $(if $(filter 0,$(shell id -u)),,sudo -n) sh -c \
	'apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $(1)'

# The programs that write video and read HEIC photos.
MEDIA := ffmpeg libheif-examples
media:
	@{ command -v ffmpeg && command -v heif-convert; } >/dev/null || $(call apt_install,$(MEDIA)) \
	|| echo "Video output and HEIC photos need programs. On Debian or Ubuntu: sudo apt install $(MEDIA)"

# The cube simulator draws with Mesa. Without it, the rest of the package still works.
MESA := libegl1 libegl-mesa0 libgl1-mesa-dri libopengl0
mesa:
	@dpkg -s $(MESA) >/dev/null 2>&1 || $(call apt_install,$(MESA)) \
	|| echo "The cube simulator needs Mesa's EGL. On Debian or Ubuntu: sudo apt install $(MESA)"

# Without cached bytecode, each of the tests' many processes would compile the package again.
test: setup mesa
	PYTHONDONTWRITEBYTECODE= ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST \
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

BIO_VISION_GAZEBO ?= $(abspath $(VENV))/gazebo

gazebo: $(BIO_VISION_GAZEBO)/.ready

$(BIO_VISION_GAZEBO)/.ready: sim/environment.yml | $(READY)
	$(if $(CONDA),,$(error Gazebo comes from conda-forge: install micromamba, mamba or conda))
	$(CONDA) env create --yes --quiet --prefix $(@D) --file $<
	touch $@

test-gazebo: gazebo
	BIO_VISION_GAZEBO=$(BIO_VISION_GAZEBO) ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST \
	$(BIN)/python -m pytest test/nodes/test_gazebo.py test/sim/test_driving.py

demo: setup
	ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST $(BIN)/python -m bio_vision.nodes.demo out/demo.mp4

bench: setup
	$(if $(DATA),,$(error name the directory of labelled clips: make bench DATA=DIR YOLO=yolo11n.onnx))
	$(BIN)/python -m benchmarks.tracking --data $(DATA) $(if $(YOLO),--yolo $(YOLO))

reference: setup
	$(BIN)/python -m bio_vision.nodes.reference .
