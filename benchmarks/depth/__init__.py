"""Benchmarks of 3D tracking."""
