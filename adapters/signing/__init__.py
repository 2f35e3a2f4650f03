"""A signer that checks what it signs, and the wire between it and a node."""
