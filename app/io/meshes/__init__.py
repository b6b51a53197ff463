"""Triangle meshes and voxel files."""
