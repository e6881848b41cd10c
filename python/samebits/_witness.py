"""Says so if a command ends without any of its processes having started samebits.

The launcher becomes the command, so a process on the side waits on a pipe: for a byte from the
first process to start, or for the command to end and close it.
"""

import os

from samebits import _platform

WITNESS_VARIABLE = "SAMEBITS_WITNESS"
_MESSAGE = (
    b"samebits: unverified | no process started samebits: the command ran no Python that has it, "
    b"or ran one with -E, -I or -S, or cleared PYTHONPATH\n"
)


def start_witness() -> str:
    """Returns the variable's value."""
    reading, writing = os.pipe()
    pid_reading, pid_writing = os.pipe()
    middle = os.fork()
    if middle == 0:
        # A grandchild, so that the command has no child that it does not know of.
        pid = os.fork()
        if pid == 0:
            _wait(reading)
        os.write(pid_writing, str(pid).encode())
        os._exit(0)
    os.waitpid(middle, 0)
    os.set_inheritable(writing, True)
    pid = int(os.read(pid_reading, 32))
    return f"{_platform.descriptor_path(pid, reading)},{os.fstat(reading).st_ino}"


def _wait(pipe: int) -> None:
    try:
        os.setsid()
        for descriptor in _platform.open_descriptors():
            if descriptor not in (2, pipe):
                os.closerange(descriptor, descriptor + 1)
        if os.read(pipe, 1) == b"":
            os.write(2, _MESSAGE)
    finally:
        os._exit(0)


def tell_witness(value: str) -> None:
    path, _, inode = value.partition(",")
    try:
        # It has gone if another process told it first, and its number may be in use again.
        if _platform.is_pipe(path, inode):
            with open(os.open(path, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as pipe:
                pipe.write(b".")
    except OSError:
        return
