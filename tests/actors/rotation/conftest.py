from tests.actors.scanner.scene import still_world  # noqa: F401
