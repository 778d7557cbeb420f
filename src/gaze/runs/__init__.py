"""Run a benchmark into a folder, and read, score, compare and audit what is there."""
