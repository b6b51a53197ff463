"""The voxels task: reconstruction of an object's shape from an image set."""
