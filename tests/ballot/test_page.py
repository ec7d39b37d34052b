"""The page, in a real browser."""

import json

from selenium.webdriver import ActionChains, Keys

from tests.support.ballots import load_sample_ballot, serve_ballot
from tests.support.sandbox import wait_until

INJECTED_MARKUP = (
    "</textarea><script>top.ran = 1</script><img src=x onerror='top.ran = 1'>"
    "<svg onload='top.ran = 1'></svg><a href='jav&#97;script:top.ran = 1'>link</a>"
    "<iframe srcdoc='<script>top.ran = 1</script>'></iframe>"
    "<style>body { color: rgb(1, 2, 3) }</style>"
    "<meta http-equiv=refresh content='0;url=about:blank'>"
)


def load_page(browser, url):
    browser.get(url)
    wait_until(lambda: browser.find_element("id", "ballot").is_displayed())


def get_element_texts(browser, selector):
    return [element.text for element in browser.find_elements("css selector", selector)]


def scroll_to_element(browser, selector, index=0):
    element = browser.find_elements("css selector", selector)[index]
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
    return element


def wait_for_answers_file(sandbox, process):
    assert process.wait(20) == 0
    (path,) = sandbox.project.glob(".harnessd/ballots/*/answers.json")
    return json.loads(path.read_bytes())


def test_page_keeps_answers_across_reload_and_submits(browser, sandbox):
    with serve_ballot(sandbox, None, "--out", "answers.json") as process:
        load_page(browser, process.url)
        assert [text.split()[0] for text in get_element_texts(browser, "legend")] == [
            "Are",
            "Which",
            "What",
        ]
        assert get_element_texts(browser, ".recommended") == ["Recommended"] * 2
        scroll_to_element(browser, ".option label", 1).click()
        scroll_to_element(browser, ".option label", 2).click()
        scroll_to_element(browser, ".option label", 3).click()
        scroll_to_element(browser, "#questions textarea").send_keys("Größe zählt: 日本語")
        scroll_to_element(browser, ".switch input").click()
        scroll_to_element(browser, ".default textarea").send_keys("Local time")
        scroll_to_element(browser, "#open textarea").send_keys("Ten years")
        load_page(browser, process.url)
        assert scroll_to_element(browser, "#open textarea").get_property("value") == "Ten years"
        scroll_to_element(browser, "#send").click()
        result = wait_for_answers_file(sandbox, process)
    assert result["answers"] == [
        {"id": "name", "choice": "export", "how": "preselected", "changed_from_recommended": False},
        {
            "id": "formats",
            "choices": ["csv", "pdf"],
            "how": "chosen",
            "changed_from_recommended": False,
        },
        {"id": "storage", "choice": "bucket", "how": "chosen", "changed_from_recommended": True}
        | {"note": "Größe zählt: 日本語"},
    ]
    assert result["defaults_overridden"] == [
        {"id": "utc", "stance": "overridden", "note": "Local time"}
    ]
    assert result["open_answers"] == [{"id": "limit", "text": "Ten years"}]
    assert json.loads((sandbox.project / "answers.json").read_bytes()) == result
    wait_until(lambda: "CSV + PDF" in get_element_texts(browser, "#receipt dd"))


def test_page_is_usable_by_keyboard(browser, sandbox):
    with serve_ballot(sandbox) as process:
        load_page(browser, process.url)
        # Confirm the first question, skip its note and "None of these", select CSV, and move to the
        # last question.
        keys = [
            Keys.TAB,
            " ",
            *[Keys.TAB] * 3,
            " ",
            *[Keys.TAB] * 4,
            Keys.DOWN,
            Keys.TAB,
            Keys.TAB,
            " ",
        ]
        ActionChains(browser).send_keys(*keys).key_down(Keys.CONTROL).send_keys(
            Keys.ENTER
        ).perform()
        ActionChains(browser).key_up(Keys.CONTROL).perform()
        result = wait_for_answers_file(sandbox, process)
    choices = [
        (answer.get("choice") or answer["choices"], answer["how"]) for answer in result["answers"]
    ]
    assert choices == [("download", "chosen"), (["csv"], "chosen"), ("stream", "chosen")]
    assert [answer["id"] for answer in result["defaults_overridden"]] == ["utc"]


def test_ballot_fields_cannot_inject_scripts_or_styles(browser, sandbox):
    ballot = load_sample_ballot()
    ballot["meta"] |= dict.fromkeys(("title", "task", "repo", "created"), INJECTED_MARKUP) | {
        "id": "../<b>"
    }
    ballot["questions"][2] |= {
        "question": INJECTED_MARKUP,
        "id": "<img src=x onerror='top.ran = 1'>",
    }
    ballot["questions"][2]["options"][0] |= dict.fromkeys(
        ("label", "tradeoff", "preview_html"), INJECTED_MARKUP
    )
    ballot["defaults"][0] |= dict.fromkeys(("assumption", "rationale"), INJECTED_MARKUP)
    ballot["open"][0] |= dict.fromkeys(("question", "why_open"), INJECTED_MARKUP)
    with serve_ballot(sandbox, ballot) as process:
        load_page(browser, process.url)
        scroll_to_element(browser, "#open textarea").send_keys(
            "</textarea><img src=x onerror='top.ran = 1'>"
        )
        load_page(browser, process.url)
        assert (
            get_element_texts(browser, "h1")
            == get_element_texts(browser, "legend")[:1]
            == [INJECTED_MARKUP]
        )
        assert "1, 2, 3" not in scroll_to_element(browser, "h1").value_of_css_property("color")
        browser.switch_to.frame(scroll_to_element(browser, "iframe"))
        link = wait_until(lambda: browser.find_elements("tag name", "a"))[0]
        assert "1, 2, 3" in link.value_of_css_property("color"), "a preview keeps its own style"
        assert not browser.find_elements(
            "css selector", "script, iframe, [href], [onerror], [onload], [http-equiv]"
        )
        link.click()
        browser.switch_to.default_content()
        scroll_to_element(browser, "#send").click()
        assert wait_for_answers_file(sandbox, process)["ballot_id"] == "../<b>"
    wait_until(lambda: INJECTED_MARKUP in get_element_texts(browser, "#receipt dt"))
    assert not browser.find_elements("css selector", "body img, body script, body svg")
    assert browser.execute_script("return window.ran") is None


def test_page_fits_phone_width_and_follows_color_scheme(browser, sandbox):
    ballot = load_sample_ballot()
    ballot["questions"][0]["options"][0]["label"] = "unbroken" * 30
    with serve_ballot(sandbox, ballot) as process:
        load_page(browser, process.url)
        label, tradeoff = (
            scroll_to_element(browser, f".option .{name}").rect for name in ("name", "tradeoff")
        )
        assert tradeoff["x"] >= label["x"] + label["width"]
        phone = {"width": 320, "height": 640, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
        assert browser.execute_script("return document.documentElement.scrollWidth") <= 320
        red = {}
        for scheme in ("dark", "light"):
            media = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
            browser.execute_cdp_cmd("Emulation.setEmulatedMedia", media)
            red[scheme] = int(
                scroll_to_element(browser, "body")
                .value_of_css_property("background-color")[5:]
                .split(",")[0]
            )
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert red["dark"] < 60 < 200 < red["light"]


def test_unsent_answers_survive_server_restart(browser, sandbox):
    ballot = load_sample_ballot() | {"defaults": []}
    with serve_ballot(sandbox, ballot) as process:
        load_page(browser, process.url)
        scroll_to_element(browser, "#open textarea").send_keys("Half a thought")
    scroll_to_element(browser, "#send").click()
    wait_until(lambda: "What you typed is kept" in get_element_texts(browser, "#problem")[0])
    with serve_ballot(sandbox, ballot) as process:
        load_page(browser, process.url)
        assert (
            scroll_to_element(browser, "#open textarea").get_property("value") == "Half a thought"
        )


def test_display_only_ballot_records_no_decision(browser, sandbox):
    board = load_sample_ballot() | {"questions": [], "custom_html": "<h3>Layout</h3>"}
    with serve_ballot(sandbox, board, "--out", "read.json") as process:
        load_page(browser, process.url)
        browser.switch_to.frame(scroll_to_element(browser, "iframe"))
        wait_until(lambda: get_element_texts(browser, "h3") == ["Layout"])
        browser.switch_to.default_content()
        scroll_to_element(browser, "#send").click()
        assert process.wait(20) == 0
        assert "nothing was decided" in process.stdout.read()
    assert json.loads((sandbox.project / "read.json").read_bytes())["ballot_id"] is None
    assert not list(sandbox.project.glob(".harnessd/ballots/*/answers.json"))
