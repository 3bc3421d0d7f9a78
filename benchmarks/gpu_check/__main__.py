"""Does nasflow work on this GPU, is it as accurate as plain PyTorch, and how fast is it? It takes under 18 minutes.

python -m benchmarks.gpu_check --images fashion-mnist --text ptb

With no GPU it is a smaller rehearsal on the CPU.
"""

import json
import os
import signal
import subprocess
import sys
import time
from argparse import SUPPRESS, ArgumentParser
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.gpu_check.verdicts import problems, summary

# Each part gets this many seconds, and any that the parts before it have left.
SECONDS = {"tests": 150, "searches": 160, "cells": 90, "accuracy": 110, "photos": 540}
DOWNLOAD_SECONDS = 600  # The part `machine` comes before the start, since a first run downloads the data in it.
SPARE_SECONDS = 3  # A part is told that it has this much less time, so that it can end by itself.


def run_part(name: str, arguments: list[str], seconds: float) -> dict[str, Any]:
    """Run a part in a process of its own, and return the rows that it wrote before it ended or was stopped."""
    started = time.monotonic()
    with TemporaryDirectory() as folder:
        rows, log = Path(folder, "rows"), Path(folder, "log")
        rows.touch()
        own = [f"--part={name}", f"--out={rows}", f"--until={time.time() + seconds - SPARE_SECONDS}"]
        command = [sys.executable, "-m", "benchmarks.gpu_check", *arguments, *own]
        with log.open("w") as file:
            process = subprocess.Popen(command, stdout=file, stderr=file, start_new_session=True)
        try:
            state = "failed" if process.wait(seconds) else "finished"
        except subprocess.TimeoutExpired:
            state = "out of time"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        return {
            "state": state,
            "seconds": round(time.monotonic() - started, 1),
            "rows": [json.loads(line) for line in rows.read_text().splitlines()],
            "log": log.read_text(errors="replace").splitlines()[-60:],
        }


def main(arguments: list[str]) -> int:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--images", default="fashion-mnist", help="as in a spec's data.source")
    parser.add_argument("--text", default="ptb", help="as in a spec's data.source")
    parser.add_argument("--out", type=Path, default=Path("gpu-check.json"))
    parser.add_argument("--only", nargs="+", choices=SECONDS, default=[*SECONDS], help="the parts to run")
    parser.add_argument("--part", choices=["machine", *SECONDS], help=SUPPRESS)
    parser.add_argument("--until", type=float, help=SUPPRESS)
    options = parser.parse_args(arguments)
    if options.part:
        from benchmarks.gpu_check import parts

        # The searches run in another folder.
        images, text = (
            str(Path(each).resolve()) if Path(each).exists() else each for each in (options.images, options.text)
        )
        with options.out.open("w") as file:
            for row in getattr(parts, options.part)(parts.Given(images, text, options.until)):
                print(json.dumps(row), file=file, flush=True)
        return 0
    done: dict[str, Any] = {}

    def record(name: str, seconds: float) -> dict[str, Any]:
        done[name] = part = run_part(name, arguments, seconds)
        print(f"{name}: {part['state']} after {part['seconds']:.0f} s", flush=True)
        report = {"summary": summary(done), "problems": problems(done), "parts": done}
        options.out.write_text(json.dumps(report, indent=1))
        return report

    report, deadline = record("machine", DOWNLOAD_SECONDS), time.monotonic()
    if report["problems"]:
        print(*done["machine"]["log"][-1:], "--images and --text also take a folder or a file.", sep="\n")
        return 1
    for name in options.only:
        deadline += SECONDS[name]
        report = record(name, deadline - time.monotonic())
    print(json.dumps(report["summary"], indent=1), *problems(done), f"wrote {options.out}", sep="\n")
    return 1 if report["problems"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
