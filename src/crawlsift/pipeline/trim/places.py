"""The two numbers by which trimming knows a line or a passage."""

KEY_SPACE = 2**63
"""A *key* is a hash under this."""
STORED_OFFSET_BITS = 31
"""A *place* is a document's rank and then some bits for a character, so earlier is less. A stored
one has so many, and its rank counts within its crawl. A job's has `TrimJob.offset_bits`."""
NOWHERE = -1
"""The place where boilerplate stays."""
