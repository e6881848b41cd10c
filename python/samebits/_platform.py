"""What is specific to Linux. Elsewhere the package needs only POSIX; src/platform has the C++."""

import os


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


def processor_fact(name: str) -> str:
    """Such as "model name" or "flags". It is empty if this kind of processor does not say."""
    with open("/proc/cpuinfo") as lines:
        return next((line.partition(":")[2].strip() for line in lines if line.startswith(name)), "")


def initial_environment() -> dict[bytes, bytes]:
    """The variables that this process started with."""
    with open("/proc/self/environ", "rb") as initial:
        return dict(entry.partition(b"=")[::2] for entry in initial.read().split(b"\0"))


def is_running(pid: int) -> bool:
    return os.path.exists(f"/proc/{pid}")


def mapped_file(address: int) -> str | None:
    """A name for the file behind this memory, which is the same in every process."""
    with open("/proc/self/maps", errors="replace") as mappings:
        for span, _, _, device, inode, *_ in map(str.split, mappings):
            first, end = (int(bound, 16) for bound in span.split("-"))
            if first <= address < end and inode != "0":
                return f"{device}/{inode}"
    return None


def open_descriptors() -> list[int]:
    return [int(name) for name in os.listdir("/proc/self/fd")]


def descriptor_path(pid: int, descriptor: int | str = "") -> str:
    """Where other processes can open what `pid` has open. Without a descriptor, the folder."""
    return f"/proc/{pid}/fd/{descriptor}"


def create_memory_file(name: str) -> int:
    return os.memfd_create(name)


def is_memory_file(path: str, name: str) -> bool:
    """Of a descriptor's path. Raises OSError if that has gone."""
    return os.readlink(path).startswith(f"/memfd:{name} ")


def is_pipe(path: str, inode: str) -> bool:
    """Of a descriptor's path. Raises OSError if that has gone."""
    return os.readlink(path) == f"pipe:[{inode}]"
