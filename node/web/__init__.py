"""What the HTTP server and its client share, and the client. It needs no extra."""
