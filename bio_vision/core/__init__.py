"""Records, geometry and utilities that every stage shares."""
