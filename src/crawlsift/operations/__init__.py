"""The public functions that build or change a lake, deduplicate, or learn a record model."""
