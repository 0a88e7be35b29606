"""Uses the Windows build from outside Wine, as its user would: at a console, with a device on a COM port.

Run by `.ci/platforms windows`, with the path of python.exe. Terminals of Linux stand in for both.
"""

import json
import os
import pty
import re
import select
import subprocess
import sys
import tempfile
import termios
import time
import tty
from pathlib import Path

STREAMFIT = ["wine", sys.argv[1], "-m", "streamfit"]


class Console:
    def __init__(self, *arguments):
        self.written = b""
        self.process, self.screen = pty.fork()
        if not self.process:
            termios.tcsetwinsize(0, (40, 160))
            os.execvp("wine", [*STREAMFIT, *arguments])

    def shows(self, pattern):
        deadline = time.monotonic() + 300
        # Wine draws with escape sequences, and moves the cursor in place of spaces.
        while not re.search(pattern, re.sub(r"\x1b\[[\d;?]*\w|\s", "", self.written.decode(errors="ignore"))):
            try:
                assert select.select([self.screen], [], [], max(0, deadline - time.monotonic()))[0]
                self.written += os.read(self.screen, 65536)
            except (AssertionError, OSError):
                os.close(self.screen)
                sys.exit(f"the console never showed {pattern}, only {self.written[-2000:]}")

    def exit_code(self):
        return os.waitstatus_to_exitcode(os.waitpid(self.process, 0)[1])


console = Console("fit", "examples\\tank.csv", "-x", "time", "-y", "level")
console.shows("×time.*R²")
assert console.exit_code() == 0
print("The console shows the report's characters")

device, port = os.openpty()
tty.setraw(port)
link = Path(os.environ["WINEPREFIX"], "dosdevices", "com99")
link.unlink(missing_ok=True)
link.symlink_to(os.ttyname(port))
with tempfile.TemporaryDirectory() as folder:
    state = f"Z:{folder}/feed.state"
    console = Console("watch", "serial://COM99?baud=9600", "--state", state, "--json")
    console.shows("connectedto")
    os.write(device, b"\r\n" + b"".join(b"%d,%d\r\n" % (x, 3 * x + 1) for x in range(50)))
    console.shows('"n":50')
    os.write(console.screen, b"\x03")
    console.shows("50rows")
    assert console.exit_code() == 0
    assert os.listdir(folder) == ["feed.state"]
    shown = subprocess.run([*STREAMFIT, "show", state, "--json"], input=b"", capture_output=True, check=True)
    assert [json.loads(shown.stdout)[name] for name in ("n", "slope")] == [50, 3]
link.unlink()
print("A COM port is read, and Ctrl-C saves and ends")
