"""Sources that are only read, where they are published: over HTTP, on the Hub, or by a list."""
