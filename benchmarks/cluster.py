#!/usr/bin/env python3
"""Time a diff on a cluster of one-core executors on 127.0.0.1, and count the bytes that reach the coordinator.

Each CASE has `old` and `new`. It needs Linux, and a free core for each executor.
"""

import argparse
import contextlib
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def node(core: int, log: Path, *command: str) -> Iterator[None]:
    pinned = ["taskset", "--cpu-list", str(core), *command]
    with log.open("w") as file, subprocess.Popen(pinned, stderr=file) as process:
        try:
            yield
        finally:
            process.terminate()


def wait_for(log: Path, pattern: str) -> str:
    while not (found := re.search(pattern, log.read_text())):
        time.sleep(0.05)
    return found[0]


def received_bytes(command: list[str], trace: Path) -> int:
    """What the process reads from sockets, by strace."""
    calls = "trace=recvfrom,recvmsg"
    subprocess.run(["strace", "-fqq", "-e", calls, "-o", trace, *command], stdout=subprocess.DEVNULL, check=True)
    return sum(map(int, re.findall(r"\) += (\d+)$", trace.read_text(), re.MULTILINE)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lakediff")
    parser.add_argument("cases", nargs="+", type=Path, metavar="CASE")
    parser.add_argument("--executors", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    for count in args.executors:
        with contextlib.ExitStack() as stack:
            logs = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            stack.enter_context(node(cores[-1], logs / "scheduler", args.lakediff, "scheduler", "--port", "0"))
            address = wait_for(logs / "scheduler", r"127\.0\.0\.1:\d+")
            for core in cores[:count]:
                stack.enter_context(node(core, logs / str(core), args.lakediff, "executor", "--scheduler", address))
            wait_for(logs / "scheduler", f"executors: {count}")
            for case in args.cases:
                command = [args.lakediff, "diff", f"{case}/old", f"{case}/new", "--cluster", address]
                times = []
                for _ in range(args.runs):
                    start = time.perf_counter()
                    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
                    times.append(time.perf_counter() - start)
                size = sum(file.stat().st_size for file in case.glob("*/*"))
                line = f"{count} executors, {size / 1e6:5.0f} MB: {min(times):6.2f} s"
                if count == args.executors[-1]:
                    line += f", {received_bytes(command, logs / 'trace') / 1e6:.1f} MB reach the coordinator"
                print(line, flush=True)


if __name__ == "__main__":
    main()
