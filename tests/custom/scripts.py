"""Small commands for the tests. Each is a Python script that starts with HEAD."""

import sys
from pathlib import Path

import psutil

from tests.helpers import make_spec

HEAD = """
import json, os, signal, subprocess, sys, time
from pathlib import Path
choices, output = json.loads(os.environ["NASFLOW_CHOICES"]), Path(os.environ["NASFLOW_OUTPUT"])
def write(text):
    with open(os.environ["NASFLOW_METRICS"], "a") as file:
        file.write(text)
def report(**values):
    write(json.dumps(values) + "\\n")
"""


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def command_keys(folder, body, decisions=None, arguments=("{choices}",), space=None, **keys):
    """The keys of a spec whose command is a script with this body."""
    Path(folder, "train.py").write_text(HEAD + body)
    own = {"decisions": decisions or {"x": [1]}, "command": [sys.executable, "-S", "train.py", *arguments]}
    return {
        "name": "test",
        "space": own | {"folder": str(folder)} | (space or {}),
        "metric": {"name": "loss", "goal": "minimize"},
    } | keys


def command_spec(*arguments, **keys):
    return make_spec(**{"data": {"source": "(none)"}} | command_keys(*arguments, **keys))
