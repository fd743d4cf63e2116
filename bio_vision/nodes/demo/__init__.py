"""`make demo`: runs the graph on a scripted scene, and writes a video with captions."""
