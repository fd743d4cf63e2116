"""3D positions of tracks, from depth images."""
