"""The HTML report, as Chromium shows it."""

import pytest

from rdmacheck.evidence.store import load_run
from rdmacheck.support.text import printable
from tests.unit.reports.runs import DATA, FAULTY, MARKUP, THREE, cluster, full_of_markup, keep_night, saved, snapshot

NIGHTS = DATA.parent / "nightly-format-1"


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


@pytest.fixture(scope="module")
def five_hundred(tmp_path_factory):
    return saved(cluster(500, FAULTY), tmp_path_factory.mktemp("run") / "run.json.gz")


def test_three_sound_nodes(show):
    page = show(THREE)
    assert page.title().startswith("PASS: nothing wrong on 3 hosts")
    assert page.locator(".finding").count() == 0
    assert page.locator("#matrix td.pass").count() == 3
    assert page.locator("#multicast table").count() == 2
    assert page.locator("td.fail, td.unknown").count() == 0
    assert page.locator("#bytes .split").first.is_visible()


def test_a_bad_night_opens_with_the_node_and_the_cause(show):
    page = show(NIGHTS)
    finding = page.locator(".finding").first
    assert texts(finding, ".place, .cause, .age") == ["node2 rxe0/1", "loss", "new"]
    box = finding.bounding_box()
    assert box["y"] + box["height"] < page.viewport_size["height"]
    assert texts(page, "#matrix tbody th:has(.mark.fail)") == ["node2 ✕"]
    assert texts(page, "#trend tbody tr:first-child td") == ["✓", "✕"]
    assert page.locator("#bytes .split rect.resends").first.bounding_box()["width"] > 0
    assert not finding.locator("li").first.is_visible()
    finding.locator("summary").click()
    assert "lost on the way" in finding.locator("li").first.inner_text()


def test_the_multicast_grid_marks_the_receiver_of_duplicates_alone(show):
    page = show(FAULTY)
    assert set(texts(page, "#multicast tr:has(td.fail) th .name")) == {"node1"}
    assert set(texts(page, "#multicast td.fail")) == {"✕ 32/16 16 twice"}


def test_five_hundred_nodes_fit_a_few_screens_and_the_two_bad_ones_stand_out(show, five_hundred):
    page = show(five_hundred)
    assert texts(page, ".finding.fail .place") == ["gpu251 rxe0/1", "gpu249 rxe0/1"]
    assert page.locator("#matrix .hosts .mark").count() == 500
    bad = [mark.get_attribute("title") for mark in page.locator("#matrix .hosts .fail").all()]
    assert bad == ["gpu249: multicast-duplicate", "gpu251: loss"]
    assert page.evaluate("document.documentElement.scrollHeight") < 8 * page.viewport_size["height"]
    assert not scrolls_sideways(page)


def test_the_page_fits_a_phone(show, five_hundred):
    assert not scrolls_sideways(show(five_hundred, width=375))


def test_the_style_applies_and_follows_the_colour_scheme(show):
    backgrounds = {
        show(THREE, scheme=scheme).evaluate("getComputedStyle(document.body).backgroundColor")
        for scheme in ("light", "dark")
    }
    assert len(backgrounds - {"rgba(0, 0, 0, 0)"}) == 2


def test_names_full_of_markup_are_shown_as_they_are(show, tmp_path):
    night = keep_night(tmp_path / "nights", full_of_markup(snapshot()), full_of_markup(load_run(FAULTY)))
    page = show(night.path)
    assert printable(MARKUP) in page.locator(".finding .place").first.text_content()
    assert page.locator("script, img, [onerror]").count() == 0
    assert not scrolls_sideways(page)
