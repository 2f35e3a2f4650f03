"""What the effect handlers of several actors share. Nothing here runs in a turn."""
