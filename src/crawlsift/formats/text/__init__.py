"""Text files, each of which is one document."""
