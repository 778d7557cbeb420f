"""What a model sees of a scan, and the tools with which it changes that or measures."""
