"""The page in a real browser, with scripts switched off."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from pymoo_offpolicy import Logs, SimulatedCampaign, learn


@pytest.fixture(scope="module")
def report():
    logs = Logs.from_frame(
        SimulatedCampaign(seed=1).trial(6000),
        context=["recency", "history", "channel"],
        action="offer",
        propensity=1 / 3,
        maximize="visit",
        costs={"emails": {"none": 0, "newsletter": 1, "voucher": 1}},
    )
    return learn(logs, K=3, at_most={"emails": 0.4}, policy="tree", model="ridge", seed=1)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("chromium and chromedriver are not on the path")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync"]
    flags += ["disable-background-networking", "disable-component-update"]
    flags += [f"user-data-dir={tmp_path_factory.mktemp('profile')}"]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    for flag in flags:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": True})
        yield browser


@pytest.fixture
def page(browser, report, tmp_path):
    def visit(width=1280, height=800, media="screen"):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": media})
        report.to_html(tmp_path / "report.html")
        browser.get((tmp_path / "report.html").as_uri())
        return browser

    return visit


def find(browser, selector):
    return browser.find_elements(By.CSS_SELECTOR, selector)


def cards(browser):
    return [card.text for card in find(browser, ".card") if card.is_displayed()]


def test_the_first_screen_holds_the_decision_and_the_chart(page, report):
    browser = page()
    assert find(browser, ".answer")[0].text == f"Run {report.recommended.name}."
    (decision,) = find(browser, ".decision")
    assert decision.rect["y"] + decision.rect["height"] < 800
    (point,), (limit,) = find(browser, "input.recommended"), find(browser, "svg .limit")
    assert point.rect["x"] < limit.rect["x"] < find(browser, "input.logging")[0].rect["x"]
    assert not find(browser, "details[open]")


def test_a_click_or_the_keyboard_shows_one_policys_rule_and_numbers(page, report):
    browser, policy = page(), report.recommended
    assert cards(browser) == []
    find(browser, "input.recommended")[0].click()
    (card,) = cards(browser)
    estimate = report.table.set_index(["policy", "objective"]).estimate[policy.name, "visit"]
    assert card.startswith(policy.name)
    assert str(policy).splitlines()[0] in card
    assert f"{estimate:.3f}" in card

    browser.switch_to.active_element.send_keys(Keys.ARROW_LEFT)
    focused = browser.switch_to.active_element.accessible_name
    assert focused != policy.name
    assert [card.splitlines()[0] for card in cards(browser)] == [focused]

    browser = page()
    webdriver.ActionChains(browser).send_keys(Keys.TAB).perform()
    assert len(cards(browser)) == 1


def test_a_phone_needs_no_sideways_scrolling(page):
    browser = page(width=360)
    find(browser, "input.recommended")[0].click()
    for heading in find(browser, "summary"):
        heading.click()
    assert int(find(browser, "html")[0].get_property("scrollWidth")) <= 360


def test_print_shows_what_the_screen_folds_away(page):
    heights = [find(page(media=media), "body")[0].rect["height"] for media in ("screen", "print")]
    assert heights[1] > 1.5 * heights[0]
