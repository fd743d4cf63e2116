"""Collects examples from a site or a user, and fits the classifiers to them."""
