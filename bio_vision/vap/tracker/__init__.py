"""The tracker (VAP, section 4.5): an object file for each object."""
