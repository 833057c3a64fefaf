"""Finds the commands in a page of the manual, and runs them."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.M | re.S)


def commands(page):
    return [line for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines() if line]


def python(folder, *arguments):
    """What it prints. It must succeed."""
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    return subprocess.check_output([sys.executable, *arguments], cwd=folder, env=environment, text=True)


def run(command, folder):
    program, *arguments = shlex.split(command, comments=True)
    assert Path(program).name == "tubelet"
    return python(folder, "-c", "import sys, tubelet.cli.main as cli; sys.exit(cli.main())", *arguments)
