"""What the library raises. A failing stage is not among these: the run's state says so."""


class Error(Exception):
    """The base of every error for misuse or store trouble."""


class DefinitionError(Error, ValueError):
    """A workflow, policy, file or argument is wrong. Nothing has run."""


class RefusedError(Error):
    """An answer, report or change does not fit the run as it stands. The run is untouched."""


class RunNotFoundError(Error, LookupError):
    """The store has no run with this id."""


class RunBusyError(Error):
    """Another driver is working on the run."""


class StoreError(Error):
    """The store cannot be opened, read or written."""


class ConflictError(StoreError):
    """The log is not at the version that the writer expected. Nothing was written."""


class CorruptRunError(StoreError):
    """The log is damaged. `position` is the first bad event, counted from 1, where known."""

    def __init__(self, message: str, position: int | None = None) -> None:
        super().__init__(message)
        self.position = position
