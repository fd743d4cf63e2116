"""Benchmarks of learning from a site and from a user."""
