"""This serves the viewer and the searches to any Model Context Protocol client."""
