"""Attention (VAP, section 4.1): proposals from a detector, from motion and from saccades."""
