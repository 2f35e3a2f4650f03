"""The calls that `Node` and `Reader` are made of, and the values that they return."""
