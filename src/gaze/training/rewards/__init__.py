"""Functions from a completion and a case to a number from 0 to 1."""
