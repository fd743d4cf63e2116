"""Classifier pretraining and Q-learning."""
