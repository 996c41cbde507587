"""A reader of the manual, who saves its files and types its commands as they are printed."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
REQUEST = re.compile(r"rq-[0-9a-f]{12}")
VARYING = re.compile(rf"{REQUEST.pattern}|\d\d:\d\d:\d\d")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def files(page):
    saved = r"Save this as `(\S+)`:\n\n```python\n(.*?)```"
    return dict(re.findall(saved, (ROOT / page).read_text(), re.DOTALL))


def commands(page):
    """Each command of the page's `console` blocks, with the lines printed under it."""
    for block in blocks(page, "console"):
        for command, printed in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
            yield command, [line for line in printed.splitlines() if line != "..."]


def shows(output, lines):
    """Whether the output has these lines in order. Ids, times and spacing may differ."""

    def words(line):
        return VARYING.sub("", line).split()

    rest = map(words, output.splitlines())
    return all(words(line) in rest for line in lines)


class Reader:
    def __init__(self, folder, variables):
        self.folder, self.running, self.request = folder, [], ""
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("STATEWARD_", "TEMPORAL_", "OPENAI_")) and name != "MODEL"
        }
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.env |= {"PATH": path, "TEMPORAL_CONFIG_FILE": os.devnull, **variables}

    def save(self, files):
        for name, text in files.items():
            (self.folder / name).write_text(text)

    def leave_running(self, command, lines):
        log = self.folder / f"terminal-{len(self.running)}.log"
        with log.open("w") as out:
            process = subprocess.Popen(
                f"exec env {command}",
                shell=True,
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=out,
            )
        self.running.append(process)
        deadline = time.monotonic() + 120
        while not shows(log.read_text(), lines):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        return process

    def type(self, command, lines=()):
        """A reading command is typed again until the run has come that far."""
        reads = command.split()[1] in ("approvals", "show", "why")
        deadline = time.monotonic() + (60 if reads else 0)
        while True:
            done = subprocess.run(
                REQUEST.sub(self.request, command),
                shell=True,
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=180,
            )
            said = f"$ {command}\n{done.stdout}{done.stderr}"
            assert done.returncode == 0, said
            if shows(done.stdout, lines):
                self.request = [*REQUEST.findall(done.stdout), self.request][0]
                return
            assert time.monotonic() < deadline, said

    def close(self):
        for process in reversed(self.running):
            process.terminate()
            process.wait(120)
