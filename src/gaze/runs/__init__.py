"""Running a benchmark into a folder, and reading, scoring, comparing and auditing what is there."""
