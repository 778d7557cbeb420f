"""An adapter reaches a model, either behind a server or in this process."""
