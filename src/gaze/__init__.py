"""GAZE."""
