"""Make the README's picture: ``python docs/make_picture.py``. It needs the extra `test`, and Chromium."""

import io
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import batchphys as bp
from batchphys._demo.scenes import fountain

PICTURE = Path(__file__).parent / "images" / "fountain.png"
ONLY_THE_SCENE = ".mantine-Notifications-root, .mantine-Paper-root, #batchphys-legend {opacity: 0 !important}"


def main():
    """Photograph the exported page of the demo's scene, as the first bodies land."""
    world = fountain(1000)
    world.step(200)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        file = Path(folder) / "page.html"
        bp.show(world, file)
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--enable-unsafe-swiftshader"]
        )
        page = browser.new_page(viewport={"width": 900, "height": 560})
        page.goto(file.as_uri())
        page.add_style_tag(content=ONLY_THE_SCENE)
        page.wait_for_timeout(15_000)  # without a GPU, the first frames are slow
        picture = Image.open(io.BytesIO(page.screenshot(timeout=120_000))).convert("RGB")
    picture.crop((30, 115, 830, 560)).quantize(256, Image.Quantize.FASTOCTREE).save(PICTURE, optimize=True)


if __name__ == "__main__":
    main()
