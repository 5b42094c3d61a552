"""What bounds the work that a file can cause."""

from benchmarks.spec.problems import refusal

MAX_FILE_BYTES = 5 * 2**20
MAX_RUNS = 10_000  # unless the lab sets another limit
MAX_VALUES = 300_000  # 10,000 runs with 30 fields each
MAX_DEPTH = 8

FILE = "file"  # the field of a problem with the file as a whole


class ValueCount:
    """Stops the reading of a request at `MAX_VALUES`: a value costs far more than its bytes."""

    def __init__(self) -> None:
        self.count = 0

    def add(self, more: int = 1) -> None:
        self.count += more
        if self.count > MAX_VALUES:
            raise refusal(FILE, f"A request may have {MAX_VALUES:,} values. Split it.")
