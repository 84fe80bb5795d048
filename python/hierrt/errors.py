"""The exceptions that stand for the library's statuses."""


class Error(Exception):
    """The base of every error that hierrt raises."""


class ProgramError(Error):
    """The source is wrong, or its schedule cannot be honoured."""


class UsageError(Error, TypeError):
    """The call is wrong: an argument is missing, or the source lacks a name."""


class ArgumentError(Error, ValueError):
    """The arrays do not suit the kernel, or they leave a size undetermined."""


class BoundsError(Error, IndexError):
    """A subscript fell outside its array."""


class GradientError(Error, RuntimeError):
    """A framework needs a derivative that the kernel, or this kind of call, does not have."""


class DeviceError(Error, RuntimeError):
    """The driver or NVRTC failed, or the process was forked after it used a GPU."""


class NoGpuError(DeviceError):
    """The driver, NVRTC or a usable GPU is missing."""


class OutOfMemoryError(Error, MemoryError):
    """Host or device memory ran out."""


# The exception of each hier_status. Work stops only for a signal handler's, which comes instead.
BY_STATUS = (
    Error,
    ProgramError,
    UsageError,
    ArgumentError,
    ArgumentError,
    BoundsError,
    NoGpuError,
    DeviceError,
    OutOfMemoryError,
    DeviceError,
    Error,
)
