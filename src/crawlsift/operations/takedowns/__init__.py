"""What `forget` does before it changes a lake."""
