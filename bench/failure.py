"""The one kind of error that the benchmark reports."""

import sys
from collections.abc import Callable


class BenchError(Exception):
    """A cause, and a hint at the way out."""

    def __init__(self, cause: str, hint: str) -> None:
        super().__init__(f"error: {cause}\nhint: {hint}")
        self.cause = cause


def run_main(main: Callable[[], None]) -> None:
    """Run a program, and end it without a traceback if it fails or is interrupted."""
    try:
        main()
    except BenchError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
