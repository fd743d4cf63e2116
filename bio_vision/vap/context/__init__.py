"""Class priors from the scene and from co-occurring objects."""
