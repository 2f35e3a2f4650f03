"""A wallet's directory: its layout, its settings, and making it."""
