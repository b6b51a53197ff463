"""The artefacts task: a mask of the points that lie on no real surface."""
