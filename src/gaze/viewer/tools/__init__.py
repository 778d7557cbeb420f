"""This package defines tools, the viewer that they act on, and the built-in ones."""
