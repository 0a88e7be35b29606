"""All that has to differ between Linux, macOS and Windows."""

import errno
import io
import os
import signal
import sys
import time
from contextlib import AbstractContextManager, suppress
from typing import IO, Any, NoReturn

Place = str | os.PathLike[str]

WINDOWS = sys.platform == "win32"
MOST_SELECTED = 500 if WINDOWS else sys.maxsize
"""Sockets that one selector can wait for. Python's `select` on Windows takes 512, and only sockets."""

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def open_shared(path: Place) -> int:
    """A descriptor to read bytes from. Others can still rename or delete the file; a pipe does not block."""
    if sys.platform == "win32":
        import ctypes

        create = ctypes.WinDLL("kernel32", use_last_error=True).CreateFileW
        create.restype = ctypes.c_ssize_t
        to_read, sharing_all, if_it_exists = ctypes.c_uint32(1 << 31), 7, 3
        handle = create(os.fspath(path), to_read, sharing_all, None, if_it_exists, 0, None)
        if handle == -1:
            error = ctypes.WinError(ctypes.get_last_error())
            error.filename = path
            raise error
        return msvcrt.open_osfhandle(handle, os.O_RDONLY | os.O_NOINHERIT)
    return os.open(path, os.O_RDONLY | os.O_NONBLOCK)


def read_into(file: Any, buffer: memoryview, offset: int, lock: AbstractContextManager[Any]) -> int:
    """For threads that share an unbuffered file. Whoever else moves its position must hold `lock`."""
    if sys.platform == "win32":
        with lock:
            file.seek(offset)
            return int(file.readinto(buffer))
    return os.preadv(file.fileno(), [buffer], offset)


def sync_file(descriptor: int) -> None:
    """Returns once what was written would survive a power cut."""
    if sys.platform == "darwin":  # whose fsync leaves the data in the drive's cache
        with suppress(OSError):  # network drives lack this
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def replace(draft: Place, target: Place) -> None:
    """`os.replace`, after which the new name survives a power cut. `draft` must be closed."""
    if sys.platform == "win32":  # where a folder cannot be synced, and a reader or virus scanner holds a file
        for pause in (0.01, 0.03, 0.1, 0.3, 1):
            with suppress(PermissionError):
                return os.replace(draft, target)
            time.sleep(pause)
        return os.replace(draft, target)
    os.replace(draft, target)
    folder = os.open(os.path.dirname(target) or ".", os.O_RDONLY)
    try:
        return sync_file(folder)
    finally:
        os.close(folder)


def try_lock(descriptor: int) -> bool:
    """Takes a lock that lasts until the file is closed, unless another holds it. Readers are not kept out."""
    try:
        if sys.platform == "win32":
            # No one else can read locked bytes, so the lock is on a byte past any end.
            os.lseek(descriptor, 1 << 40, os.SEEK_SET)
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
            os.lseek(descriptor, 0, os.SEEK_SET)
        else:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


def remove_and_close(path: Place, file: IO[bytes]) -> None:
    """Removes a locked file, but never from under whoever takes the lock next."""
    with file:
        if sys.platform == "win32":  # which refuses to remove a file that anyone has open
            file.close()
        os.unlink(path)


def widen_pipe(stream: IO[bytes]) -> None:
    """Saves most of a pipe's wake-ups. Does nothing to other streams."""
    if sys.platform == "linux":
        with suppress(OSError, ValueError):
            fcntl.fcntl(stream, fcntl.F_SETPIPE_SZ, 2**20)


def is_reader_gone(error: OSError) -> bool:
    """Windows reports a write to a pipe that its reader has closed as an invalid argument."""
    return isinstance(error, BrokenPipeError) or (
        WINDOWS and error.errno == errno.EINVAL and error.filename is None
    )


def use_utf8_output() -> None:
    """Redirected output on Windows gets the bytes that it would elsewhere, not a code page and CR LF."""
    for stream in (sys.stdout, sys.stderr):
        if WINDOWS and isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            encoding = None if os.environ.get("PYTHONIOENCODING") else "utf-8"
            stream.reconfigure(encoding=encoding, errors=stream.errors, newline="\n")


def allow_open_files(wanted: int) -> None:
    """Raises this process's limit toward `wanted`. Windows has none that counts sockets."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))


def stop_signals() -> list[signal.Signals]:
    """Those that ask a program to finish: Ctrl-C, `kill`, and Ctrl-Break or the closing of its terminal."""
    if sys.platform == "win32":
        return [signal.SIGINT, signal.SIGTERM, signal.SIGBREAK]
    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM] + [signal.SIGHUP] * (not under_nohup)


def end_by(number: int) -> NoReturn:
    """Ends as the signal would have, so that a calling script stops too and no thread is waited for."""
    if sys.platform == "win32":
        os._exit(0xC000013A - 2**32)  # STATUS_CONTROL_C_EXIT
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)


def end_for_lack_of_reader() -> NoReturn:
    if sys.platform == "win32":
        os._exit(1)
    end_by(signal.SIGPIPE)
