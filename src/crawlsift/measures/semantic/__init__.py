"""The parts of the measure `cosine`: vectors, their keys, and where they come from."""
