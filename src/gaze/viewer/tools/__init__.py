"""Tools: how they are defined, the viewer that they act on, and the built-in ones."""
