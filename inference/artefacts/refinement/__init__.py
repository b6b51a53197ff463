"""The second stage of the artefact model, which decides for each pixel of the candidate cells."""
