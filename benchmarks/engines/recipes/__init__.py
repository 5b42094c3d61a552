"""Files that stacks are built with."""

from pathlib import Path

FOLDER = Path(__file__).parent
