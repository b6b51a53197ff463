"""Read, import and export image sets: directories of photos of one object."""
