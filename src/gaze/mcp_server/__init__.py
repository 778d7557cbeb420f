"""The viewer and the searches, served to any Model Context Protocol client."""
