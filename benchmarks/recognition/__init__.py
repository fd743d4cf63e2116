"""Benchmarks of classification and detection on labeled photos."""
