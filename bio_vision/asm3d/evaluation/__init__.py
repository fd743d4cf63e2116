"""Simulated searches, baseline policies, metrics and plots."""
