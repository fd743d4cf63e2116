"""Detection of the classes that a user has taught from a few examples."""
