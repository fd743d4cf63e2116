"""The network, its input, actions and stopping rule, and its weights on disk."""
