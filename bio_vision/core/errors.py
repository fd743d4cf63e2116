"""The errors that users see."""


class InputError(ValueError):
    """Invalid user input. The message is one line that names the cause."""


class DeviceUnavailableError(InputError):
    """A camera or a mount is disconnected or unreachable. The caller may retry."""
