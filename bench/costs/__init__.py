"""Scripts that print what one feature costs. They have no peer and no target."""
