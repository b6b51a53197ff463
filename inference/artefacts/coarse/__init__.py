"""The first stage of the artefact model, which finds detached errors by cell, patch and connected component."""
