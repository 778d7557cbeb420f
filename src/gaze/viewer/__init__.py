"""This package draws what a model sees of a scan, and holds the tools that it looks with."""
