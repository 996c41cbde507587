"""The compose file's services as plain processes, with volumes in a folder and ports on loopback.

A path is mapped only for a service that mounts it, so a missing mount fails here as it would there.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def rendered(**variables):
    if (program := shutil.which("docker-compose")) is None:
        pytest.skip("there is no docker-compose on PATH")
    # Neither the developer's own .env nor their worker.env.
    command = [program, "--env-file", os.devnull, "config", "--format=json", "--no-env-resolution"]
    text = subprocess.check_output(command, cwd=ROOT, env=variables, text=True)
    return json.loads(text.replace("$$", "$"))["services"]


class Stack(ExitStack):
    """`places` maps text in a command or setting, such as a host, to what stands for it here."""

    def __init__(self, folder, places, programs):
        super().__init__()
        self.services, self.folder, self.places = rendered(), folder, places
        self._path = os.pathsep.join([str(Path(sys.executable).parent), programs, os.defpath])
        self._logs = {}

    def local(self, name, text, places=None):
        places = self.places | (places or {})
        for mount in self.services[name].get("volumes", []):
            source = self.folder / mount["source"]
            if mount["type"] == "volume":
                # `make-keys` takes the folder above its three volumes.
                source = self.folder / mount["target"].lstrip("/")
                source.mkdir(parents=True, exist_ok=True)
            places[mount["target"]] = str(source)
        if name == "keys":
            places["make-keys /keys"] = f"make-keys {self.folder / 'keys'}"
        pattern = "|".join(map(re.escape, sorted(places, key=len, reverse=True)))
        return re.sub(pattern, lambda found: places[found[0]], text)

    def _call(self, name, command, places):
        service, home = self.services[name], self.folder / "homes" / name
        home.mkdir(parents=True, exist_ok=True)
        command = command or (service.get("entrypoint") or []) + service["command"]
        variables = {
            k: self.local(name, v, places) for k, v in service.get("environment", {}).items()
        }
        return {
            "args": [self.local(name, each, places) for each in command],
            "env": variables | {"PATH": self._path, "HOME": str(home)},
            "cwd": home,
            "text": True,
        }

    def run(self, name, *command):
        """A one-shot service, or what `docker compose exec` would run in one."""
        return subprocess.check_output(**self._call(name, command, None))

    def start(self, name, places=None):
        log = self.folder / f"{name}-{len(self._logs)}.log"
        with log.open("w") as file:
            process = subprocess.Popen(**self._call(name, None, places), stdout=file, stderr=file)
        self.callback(process.wait)
        self.callback(process.kill)
        check = self._call(name, self.services[name]["healthcheck"]["test"][1:], places)
        self._logs[process] = log, check
        return process

    def wait_until_healthy(self):
        for process, (log, check) in self._logs.items():
            while subprocess.run(**check, capture_output=True).returncode:
                assert process.poll() is None, log.read_text()
                time.sleep(0.5)
