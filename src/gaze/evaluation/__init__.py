"""Running a benchmark into a folder, and scoring what is in the folder."""
