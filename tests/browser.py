"""Opens a report in a real browser."""

import shutil

import pytest

MARKUP = "</h4></title><script>document.title = 'ran'</script><img src=x><b>{{ 7 * 7 }} &amp;"
RIGHT_TO_LEFT = "ספל כחול 2"

_LOOK = """() => ({
    text: document.body.innerText,
    scripts: document.scripts.length,
    pictures: [...document.images].map(image => image.naturalWidth > 0),
    overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
    right_to_left: [...document.querySelectorAll("bdi:dir(rtl)")].map(one => one.innerText),
})"""


def seen_on_a_phone(path):
    """What a page shows at a width of 360. It must fit that, and run and load nothing."""
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("needs chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page = browser.new_page(viewport={"width": 360, "height": 740})
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        seen = page.evaluate(_LOOK)
    assert (seen["scripts"], seen["overflow"], all(seen["pictures"])) == (0, 0, True)
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    return seen
