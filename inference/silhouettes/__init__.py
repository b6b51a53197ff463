"""Camera estimation from the silhouettes of one object."""
