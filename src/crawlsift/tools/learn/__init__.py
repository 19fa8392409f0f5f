"""Learning a record model from the records alone."""
