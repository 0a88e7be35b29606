"""Lets the tests under Wine use Linux's Mosquitto. Wine can start a Linux program, but not stop it."""

import re
import shutil
import subprocess
import time
from pathlib import Path

_popen, _which = subprocess.Popen, shutil.which


def in_linux_terms(text):
    return re.sub(r"(?i)\bz:(\S*)", lambda path: path[1].replace("\\", "/"), str(text))


class Mosquitto:
    """Runs while its marker file exists, as a shell outside Wine sees to."""

    def __init__(self, configuration):
        configuration.write_bytes(in_linux_terms(configuration.read_text()).encode())
        self.wanted, self.running = (
            configuration.with_suffix(".wanted"),
            configuration.with_suffix(".running"),
        )
        self.wanted.touch()
        self.running.touch()
        script = configuration.with_suffix(".sh")
        lines = (
            f"timeout 600 /usr/sbin/mosquitto -c {configuration} 2>/dev/null &\n"
            f"while [ -e {self.wanted} ] && kill -0 $!; do sleep 0.02; done\n"
            f"kill $!; wait; rm {self.running}\n"
        )
        script.write_bytes(in_linux_terms(lines).encode())
        _popen(["start.exe", "/unix", "/bin/sh", in_linux_terms(script)]).wait()

    def terminate(self):
        self.wanted.unlink(missing_ok=True)

    def wait(self):
        while self.running.exists():
            time.sleep(0.02)


def lend_mosquitto(monkeypatch):
    def start(call, *more, **options):
        return Mosquitto(Path(call[-1])) if call[0] == "mosquitto" else _popen(call, *more, **options)

    monkeypatch.setattr(subprocess, "Popen", start)
    monkeypatch.setattr(shutil, "which", lambda name, **where: name if name == "mosquitto" else _which(name))
