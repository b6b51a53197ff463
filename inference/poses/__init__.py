"""Find the 6-DoF poses of known meshes in a depth image. Lengths are metres, and a pose is 4 x 4 mesh-to-camera."""
