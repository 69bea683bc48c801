"""Take a picture of a report with headless Chromium, as for the README.

python scripts/screenshot.py runs/mine/report.html docs/report.png
"""

import argparse
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium() -> Iterator[Browser]:
    """The one on PATH, or else Playwright's own."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path)
    parser.add_argument("picture", type=Path)
    parser.add_argument(
        "--until", default="#curves-1", help="the picture ends with this element; body is all"
    )
    parser.add_argument("--width", type=int, default=1240)
    parser.add_argument("--scale", type=float, default=1.5)
    parser.add_argument("--theme", choices=["light", "dark"], default="light")
    args = parser.parse_args()
    with chromium() as browser:
        size = {"width": args.width, "height": 800}
        page = browser.new_page(viewport=size, device_scale_factor=args.scale, color_scheme=args.theme)
        page.goto(args.report.resolve().as_uri())
        page.wait_for_selector("output:text('searching')", state="detached")
        box = page.locator(args.until).bounding_box()
        page.screenshot(
            path=args.picture,
            full_page=True,
            clip={"x": 0, "y": 0, **size, "height": box["y"] + box["height"] + 12},
        )
