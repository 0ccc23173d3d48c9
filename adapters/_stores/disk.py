"""Making files and folders that only their owner can read, and that survive a power cut."""

import os
from pathlib import Path

OWNER_ONLY = 0o600


def make_folder(folder: Path) -> None:
    """Makes the folder and any missing parents. Those that exist keep their modes."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        sync_folder(folder.parent)


def sync_folder(folder: Path) -> None:
    """A new or renamed file is durable only once its folder is."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
