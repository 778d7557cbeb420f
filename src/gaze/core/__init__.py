"""This package holds what all the others share: space, findings, settings and errors."""
