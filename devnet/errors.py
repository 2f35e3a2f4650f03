"""The error that a development network raises when it will not do what was asked."""


class DevnetError(Exception):
    """A refused request. The message names the cause and is fit to show to the user."""
