"""The one kind of error that the benchmark reports."""


class BenchError(Exception):
    """A cause, and a hint at the way out."""

    def __init__(self, cause: str, hint: str) -> None:
        super().__init__(f"error: {cause}\nhint: {hint}")
