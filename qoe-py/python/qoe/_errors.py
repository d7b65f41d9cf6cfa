"""The exceptions of the package."""


class Error(Exception):
    """qoe cannot do what the program has asked. The message names the cause and the remedy."""


class StateError(Error):
    """A state cannot be saved or restored, or a loop could not go on where it was."""


class LimitError(Error):
    """The limits of a domain do not allow a request."""


class Exit(SystemExit):
    """The run has ended before its work was done, and has said why on standard error.

    Uncaught, it ends the program with the status `code`, and with no traceback.
    """

    def __init__(self, code: int, message: str | None = None) -> None:
        super().__init__(code)
        self.message = message

    def __reduce__(self) -> tuple[type["Exit"], tuple[object, ...]]:
        return type(self), (self.code, self.message)


class Stopped(Exit):
    """The job is saved and stops, with status 75. The same command goes on from there."""

    def __init__(self, code: int = 75, message: str | None = None) -> None:
        super().__init__(code, message)


class Failed(Exit):
    """The run was refused or could not go on, as when its checkpoint is of another problem."""


for _exception in (Error, StateError, LimitError, Exit, Stopped, Failed):
    _exception.__module__ = "qoe"
