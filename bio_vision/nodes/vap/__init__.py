"""The nodes of the VAP graph, except the camera node."""
