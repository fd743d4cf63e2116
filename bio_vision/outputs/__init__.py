"""Writers of tracks and annotated frames."""
