"""The list and the viewer in Chromium. Pixels are judged on screenshots, as a person sees them."""

import io
import shutil

import numpy as np
import pandas as pd
from PIL import Image

from tests.service.builders import MARKED, SIDE

YELLOW, BLUE = (253, 231, 36), (30, 40, 200)
BARE = ".navigator, .floating, .outline { display: none !important }"


def patch(page, colour):
    """The left, top, right and bottom of a colour on the stage, once it has come to rest."""
    before, shot = None, b""
    while shot != before:
        page.wait_for_selector("#view[aria-busy=false]")
        before, shot = shot, page.locator("#view").screenshot(style=BARE)
    pixels = np.asarray(Image.open(io.BytesIO(shot)).convert("RGB")).astype(int)
    found = np.argwhere(np.abs(pixels - colour).max(axis=2) < 60)[:, ::-1]
    return np.concatenate([found.min(axis=0), found.max(axis=0) + 1])


def test_the_overlay_lies_on_the_marked_tile_at_two_zoom_levels(client, page):
    page.goto(client.link())
    page.fill("#search", "s001")
    page.wait_for_selector("#count:text('1–1 of 1')")
    page.click("#slides tbody tr")
    top = page.locator("#top button").first
    top.wait_for()
    page.fill("#opacity", "1")

    sides = []
    for zoom in (page.get_by_role("button", name="Fit"), top):
        zoom.click()
        if zoom is top:  # the tile that was jumped to is bare
            assert patch(page, BLUE).any() and "%2C".join(map(str, MARKED)) in page.url
            page.keyboard.press("Escape")
        overlay = patch(page, YELLOW)
        page.keyboard.press("h")
        tissue = patch(page, BLUE)
        page.keyboard.press("h")
        np.testing.assert_allclose(overlay, tissue, atol=2)

        sides.append(side := tissue[2] - tissue[0])
        microns = int(page.inner_text("#scale span").removesuffix(" µm"))
        bar = page.locator("#scale i").bounding_box()["width"]
        np.testing.assert_allclose(bar / microns, side / (SIDE * 0.5), rtol=0.04)
    assert sides[1] > 2 * sides[0]

    stage = page.locator("#view").bounding_box()
    np.testing.assert_allclose(tissue[:2] + tissue[2:], (stage["width"], stage["height"]), atol=4)


def test_names_stay_text_and_nothing_is_fetched_from_elsewhere(study, serve, page, tmp_path):
    markup, copy = "<img src=x onerror=alert(1)> & 50%?#", shutil.copytree(study.parent, tmp_path / "copy")
    table = pd.read_csv(copy / "cohort.csv")[:1]
    table.assign(slide_id=markup, group=markup, **{markup: markup}).to_csv(copy / "cohort.csv", index=False)
    client, asked = serve(copy / "out"), []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(client.link())
    page.get_by_role("link", name=markup).click()
    page.wait_for_selector("#view[aria-busy=false]")
    assert page.inner_text("#name") == markup
    assert page.text_content("#details").count(markup) >= 3
    assert not [
        url for url in asked if url.endswith("/x") or not url.startswith((client.url, "data:", "blob:"))
    ]
