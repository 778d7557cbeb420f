"""These built-in tools act on the viewer."""
