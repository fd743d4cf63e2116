"""Persistent storage of what was learned at a site. docs/learning.md gives the format."""
