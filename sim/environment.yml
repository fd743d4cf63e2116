# Gazebo Jetty with its Python bindings, and Mesa to render without a GPU. `make gazebo` installs it.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11  # For gz-transport-python. Only bio_vision/sim/gazebo/server.py runs on it.
  - gz-sim=10.1
  - gz-transport-python
  - gz-msgs-python
  - mesalib
  - sqlite>=3.45
