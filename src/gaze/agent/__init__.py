"""The one loop that inference, replay and training all step."""
