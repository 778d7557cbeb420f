"""The default segmenter, which needs no model weights."""
