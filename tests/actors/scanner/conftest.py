from tests.scenes import still_world  # noqa: F401
