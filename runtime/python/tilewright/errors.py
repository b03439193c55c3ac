"""What Tilewright raises."""


class Error(RuntimeError):
    """The base of all the others."""


class InvalidArgument(Error, ValueError):
    """A wrong type, shape or device, overlapping tensors, or a mistake in an operator's text."""


class NotFound(Error, LookupError):
    """No such database or operator."""


class NotTuned(Error, LookupError):
    """No stored winner for these sizes, this layout or this device."""


class DatabaseError(Error):
    """The file is damaged, unreadable, or of a newer format."""


class DeviceError(Error):
    """The device is missing, out of memory or has failed."""


class SlowPathWarning(UserWarning):
    """The result is right, but comes much more slowly than it could."""


# By the value of `tw_status`.
BY_STATUS: dict[int, type[Error]] = {
    1: InvalidArgument,
    2: NotFound,
    3: NotTuned,
    4: DatabaseError,
    5: DatabaseError,
    6: DeviceError,
    7: DeviceError,
    8: DeviceError,
    9: DatabaseError,
    10: Error,
}
