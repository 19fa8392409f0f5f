"""WARC and WET."""
