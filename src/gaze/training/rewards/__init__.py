"""A reward turns a completion and a case into a number from 0 to 1."""
