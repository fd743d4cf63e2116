"""Launch planning, process supervision and the entry point of the node executables."""
