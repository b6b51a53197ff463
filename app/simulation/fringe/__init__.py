"""Simulation of a fringe-projection measurement, from light transport to phase decoding.

Lengths are in pixel footprints at the working distance, in the camera frame, so the working distance equals the focal
length. The projector is on the negative x axis and faces the same way as the camera.
"""
