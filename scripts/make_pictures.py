"""Makes the README's two images in docs/images. Needs Playwright, and Chromium on the PATH."""

import shutil
import subprocess
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).resolve().parents[1]
IMAGES = ROOT / "docs" / "images"
STREAMFIT = [sys.executable, "-m", "streamfit"]
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
TANKS, STEPS, CHOSEN = 13, 320, "tank-8"


def draw_fit(path):
    options = ["-x", "time", "-y", "level", "--by", "tank", "--per", "hour", "--force", "--plot", path]
    subprocess.run([*STREAMFIT, "fit", ROOT / "examples" / "tank.csv", *options], check=True)


def photograph_dashboard(path):
    simulate = [sys.executable, ROOT / "scripts" / "simulate.py"]
    feed = subprocess.check_output([*simulate, f"--tanks={TANKS}", f"--steps={STEPS}", "--rate=0"], text=True)
    options = ["--by=tank", "-y", "level", "--window=6h", "--per=hour", "--below=100", "--within=6h"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with (
        subprocess.Popen([*STREAMFIT, "watch", *options, "--http=0"], text=True, **pipes) as watch,
        sync_playwright() as playwright,
    ):
        url = next(line.split()[-1] for line in watch.stderr if line.startswith("listening on "))
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[*QUIET, "--disable-gpu"]
        )
        page = browser.new_page(viewport={"width": 1280, "height": 852}, device_scale_factor=1.5)
        page.goto(url)
        print(feed, end="", file=watch.stdin, flush=True)
        expect(page.locator("#totals")).to_contain_text(f"{len(feed.splitlines()):,}", timeout=30_000)
        page.get_by_role("button", name=CHOSEN).click()
        expect(page.locator("h2")).to_have_text(CHOSEN)
        page.screenshot(path=path)
        browser.close()


def main():
    IMAGES.mkdir(exist_ok=True)
    for name, make in (("fit.png", draw_fit), ("dashboard.png", photograph_dashboard)):
        path = IMAGES / name
        make(path)
        Image.open(path).convert("RGB").quantize(256).save(path, optimize=True)
        print(f"{path.relative_to(ROOT)}: {path.stat().st_size // 1000} kB")


if __name__ == "__main__":
    main()
