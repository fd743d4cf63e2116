"""Camera control: selects a track, follows it, and zooms in on uncertain ones."""
