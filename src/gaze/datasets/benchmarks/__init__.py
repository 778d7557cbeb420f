"""Each built-in benchmark has a module here."""
