"""Files and folders that only their owner can read and that survive a power cut; room for them."""

import errno
import fcntl
import os
import shutil
import tempfile
from pathlib import Path

OWNER_ONLY = 0o600
WORKING_ROOM = 64 * 1024  # bytes that a disk must have free before work starts

Identity = tuple[int, int]  # a file's device and inode, which stay the same when it is renamed


def stat(file: str | Path | int) -> os.stat_result | None:
    """Of the file at a path or behind a descriptor; None if there is none."""
    try:
        return os.stat(file)  # noqa: PTH116 - it may be a descriptor
    except (FileNotFoundError, NotADirectoryError):
        return None


def identity(file: str | Path | int) -> Identity | None:
    return (found.st_dev, found.st_ino) if (found := stat(file)) else None


def write_whole(path: Path, content: bytes, *, suffix: str = "new", synced: bool = False) -> None:
    """A reader finds the old content or the new. Writers need a lock, or each its own `suffix`."""
    draft = path.with_name(f".{path.name.lstrip('.')}.{suffix}")
    try:
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, OWNER_ONLY)
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            if synced:
                file.flush()
                sync(descriptor)
        draft.replace(path)
    except OSError:
        draft.unlink(missing_ok=True)
        raise


def rewrite(path: Path, content: bytes) -> None:
    """For a user's own file: it keeps its mode and any link to it, and a full disk leaves it be."""
    path.touch()
    mode = path.stat().st_mode
    write_whole(path.resolve(), content, suffix=str(os.getpid()))
    path.chmod(mode)


def make_folder(folder: Path) -> None:
    """Makes the folder and any missing parents. Those that exist keep their modes."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        if folder.name == ".fsm":  # so that `git add` and `git clean -fd` leave the runs alone
            (folder / ".gitignore").touch(OWNER_ONLY)
            (folder / ".gitignore").write_text("*\n")
        sync_folder(folder.parent)


def sync(descriptor: int) -> None:
    """On macOS, `fsync` leaves the data in the drive's cache, and `F_FULLFSYNC` does not."""
    if hasattr(fcntl, "F_FULLFSYNC"):
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):
                raise  # a real failure, not a file system that lacks the call
    os.fsync(descriptor)


def sync_folder(folder: Path) -> None:
    """A new or renamed file is durable only once its folder is."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)


def free_space(folder: Path) -> int:
    return shutil.disk_usage(folder).free


def require_space(folder: Path, size: int) -> None:
    """Raises the `OSError` that writing `size` more bytes in the folder would end in."""
    if (free := free_space(folder)) < size and not _fits_anyway(folder, size):
        raise OSError(errno.ENOSPC, f"the disk is full: {size:,} bytes needed, {free:,} free")


def _fits_anyway(folder: Path, size: int) -> bool:
    """Root may use some of the room that is not listed as free, and some disks list nothing."""
    usage = shutil.disk_usage(folder)
    if not hasattr(os, "posix_fallocate") or (usage.total and usage.total - usage.used < size):
        return not usage.total
    try:
        with tempfile.TemporaryFile(prefix=".", dir=folder) as trial:
            os.posix_fallocate(trial.fileno(), 0, size)
    except OSError:
        return False
    return True
