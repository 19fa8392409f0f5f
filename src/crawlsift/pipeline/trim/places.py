"""The two numbers by which trimming knows a line or a passage."""

KEY_SPACE = 2**63
"""A *key* is a hash under this."""
OFFSET_BITS = 31
"""A *place* is a document's rank and then so many bits for a character, so earlier is less."""
NOWHERE = -1
"""The place where boilerplate stays."""
