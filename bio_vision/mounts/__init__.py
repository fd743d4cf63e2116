"""Pan-tilt mount drivers. Their interface is `bio_vision.cameras.mount.Mount`."""
