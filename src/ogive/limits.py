"""Refusing a job that cannot fit in memory, before it starts."""

from ogive.errors import InputError

_ALWAYS_FITS = 2**27


def require_memory(size: int, what: str) -> None:
    """Refuse `what` if its `size` in bytes is more than most of the free memory."""
    if size <= _ALWAYS_FITS:
        return
    import psutil

    free = psutil.virtual_memory().available
    if size > 0.8 * free:
        raise InputError(
            f"{what} would need {size // 10**8 / 10 if size < 1e300 else float('inf'):,.1f} GB "
            f"of memory, and {free / 1e9:,.1f} GB is free."
        )
