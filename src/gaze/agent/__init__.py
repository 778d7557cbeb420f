"""This package holds the one loop that inference, replay and training all run."""
