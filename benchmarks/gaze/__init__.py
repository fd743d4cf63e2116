"""Benchmarks of the gaze controller."""
