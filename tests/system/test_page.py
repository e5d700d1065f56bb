"""The status page, in Chromium. Set OMQ_SCREENSHOT to a path to keep a picture of it."""
import os
import re

from selenium.webdriver.common.by import By

from harness import run, wait_until


def test_the_page_shows_the_gateway_and_passes_events_as_text(testnet, browser):
    network = testnet(pace="steady")
    origin = f"http://{network.env['OMQ_SOCKS_1']}/"

    def find(selector):
        return browser.find_element(By.CSS_SELECTOR, selector)

    def texts(selector):
        return browser.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)

    def shows(selector, text):
        wait_until(lambda: any(text in each for each in texts(selector)), f"{text} in {selector}")

    def plots(kind):
        wait_until(lambda: texts(f'rect.{kind}:not([height="0"])'), f"{kind} traffic in the plot")

    def lag():
        figures = " ".join(texts(".figures div"))
        return int(re.search(r"Lag(\d+) s(behind the network|fetching)", figures)[1])

    browser.get(origin)
    shows(".space .badge", "Ready")
    assert texts(".space h2") == ["demo"] and "hides no address" in texts("#transport")[0]
    assert len(texts(".path .good")) == 5 and {"Outbox", "Lag"} < set(texts(".figures dt"))
    plots("cover")
    shows(".protection", "What you read is hidden from the matcher and from observers, unless all")
    wait_until(lambda: lag() == 0, "the gateway to catch up")

    find("#watch button").click()
    shows("#watch output", "Watching")
    find("#publish textarea").send_keys("typed here")
    find("#publish button").click()
    shows("#publish output", "In the outbox")
    markup = "<img src=x onerror=\"document.title='run'\"> é"
    network.command("gateway2", "pub", "demo", "test/<i>", markup)
    shows("#events li", markup)
    assert texts("#events li") == [f"test/<i>{markup}", "test/hellotyped here"]
    assert texts("#events img, #events i") == [] and browser.title == "onionmq gateway"
    plots("real")
    if "OMQ_SCREENSHOT" in os.environ:
        browser.save_screenshot(os.environ["OMQ_SCREENSHOT"])

    loaded = browser.execute_script(
        "return performance.getEntriesByType('resource').map(e => e.name)")
    assert loaded and all(url.startswith(origin) for url in loaded)
    assert browser.get_log("browser") == []

    find("#publish input").send_keys("/#")
    find("#publish button").click()
    shows("#publish output", "wildcard")
    network.kill("matcher1")
    wait_until(lambda: lag() >= 2, "the lag to show")
    network.command("gateway1", "space", "remove", "demo", "--force")
    shows("#watch output", "ended")
    shows("#notice", "No space is joined")
    network.kill("gateway1")
    shows("#notice", "not answering")


def test_other_sites_cannot_use_the_page(gateway):
    def answer(path, *options):
        return run("curl", "-si", *options, f"http://{gateway.socks}/{path}").stdout

    assert "Content-Security-Policy: default-src 'self'" in answer("")
    publish = "spaces/demo/t"
    for header in ["Host: rebound.invalid", "Origin: http://other.invalid", "Origin: null"]:
        assert answer("status.json", "-H", header).startswith("HTTP/1.1 403")
        assert answer(publish, "-dx", "-H", header).startswith("HTTP/1.1 403")
    assert "socks5h://" in answer("topic", "-dx")
    for path in ["spaces/", "spaces/demo", "spaces/other/t"]:
        assert "no such space" in answer(path, "-dx")
    assert gateway.space()["published"] == 0
    assert answer(publish, "-dx").startswith("HTTP/1.1 200")
