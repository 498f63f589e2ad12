"""The errors and warnings that ogive raises on purpose."""


class InputError(ValueError):
    """Input that is refused. The message names the cause; the command exits with status 2."""


class FitError(RuntimeError):
    """A fit that failed on valid input. The command exits with status 1."""


class OutputError(OSError):
    """Results could not be written whole. The command exits with status 1."""


class DataWarning(UserWarning):
    """Rows were scored with something missing, such as a level never seen in training."""


class SeparationWarning(UserWarning):
    """The classes are separated, so the unpenalised coefficients have no finite optimum."""
