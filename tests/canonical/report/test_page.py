"""The report in a real browser, driven with the mouse and the keyboard."""

import itertools
import random
import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.support.command import DIGITS, moco, node, placeholder
from tests.support.reports import report_of

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")

QUIET = ["--disable-gpu", "--disable-quic", "--disable-sync"]
QUIET += ["--disable-background-networking", "--disable-component-update"]
WIDE, NARROW = (1440, 860), (360, 700)


@pytest.fixture(scope="module")
def tab():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        yield browser.new_page(reduced_motion="reduce", has_touch=True)
        browser.close()


@pytest.fixture
def visit(tab):
    """Opens a page. It must raise no error, and ask for no other file."""
    errors, requests = [], []
    listeners = {
        "pageerror": lambda e: errors.append(e),
        "request": lambda r: requests.append(r.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    visited = []

    def visit(path, size=WIDE, anchor=""):
        visited.append(path.as_uri())
        tab.set_viewport_size({"width": size[0], "height": size[1]})
        tab.goto(path.as_uri() + anchor)
        return tab

    yield visit
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert errors == []
    assert {url.partition("#")[0] for url in requests} <= set(visited)


def report_of_text(folder, *nodes):
    (folder / "m.pbtxt").write_text(placeholder("x", 2) + "".join(nodes))
    return report_of(folder / "m.pbtxt", folder)


def chain(names):
    return [node(name, "Tanh", source) for source, name in itertools.pairwise(["x", *names])]


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    folder = tmp_path_factory.mktemp("digits")
    return report_of(DIGITS, folder, "-o", folder / "m.canon", "--verify")


@pytest.fixture(scope="module")
def blocks(tmp_path_factory):
    """20 blocks of 10 units of 10 nodes, in a chain."""
    names = [f"block{n // 100}/unit{n // 10 % 10}/n{n}" for n in range(2000)]
    return report_of_text(tmp_path_factory.mktemp("blocks"), *chain(names))


def box(page, side, name):
    title = page.locator("title", has_text=re.compile(f"^{re.escape(name)}$"))
    return page.locator(f"#{side} g[role]", has=title)


def middle(locator):
    """That of a box, or of a frame's title."""
    rect = locator.locator(".body, .band").first.bounding_box()
    return rect["x"] + rect["width"] / 2, rect["y"] + rect["height"] / 2


def width(locator):
    return locator.locator(".body").bounding_box()["width"]


def is_in_view(page, side, locator):
    (x, y), view = middle(locator), page.locator(f"#{side} .viewport").bounding_box()
    return 0 < x - view["x"] < view["width"] and 0 < y - view["y"] < view["height"]


def marked(page, side, mark):
    return page.locator(f"#{side} g[role].{mark} > title").all_text_contents()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def search(page, text):
    press(page, "/")
    page.keyboard.insert_text(text)


def focused(page):
    return page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent")


def near(point):
    return pytest.approx(point, abs=1.5)


def test_shows_the_totals_the_steps_and_the_verdict(visit, digits):
    page = visit(digits)
    multiply_adds = f"{8 * 8 * 12 * (9 + 9 + 12) + 192 * 10:,}"
    assert page.locator("#totals td").all_inner_texts()[-2:] == [multiply_adds] * 2
    imported, converted = (
        [int(text.replace("−", "-")) for text in part.locator("td:last-child").all_inner_texts()]
        for part in page.locator("#steps tbody").all()
    )
    assert sum(imported) == converted[0] == page.locator("#before .operator").count()
    assert sum(converted[:-1]) == converted[-1] == page.locator("#after .operator").count()
    assert page.inner_text("#verdict") == "matches TensorFlow"
    page.get_by_role("button", name="FusePad").click()
    found = page.locator("[role=option] b").all_inner_texts()
    assert found == ["Conv", "Pad", "DepthwiseConv2dNative"]


def test_a_failed_verdict_links_to_the_node_that_diverges(visit, tmp_path):
    path = tmp_path / "failed.html"
    lossy = ["--outputs=probabilities", "--quantize_weights", "--verify", "--tolerance=1e-5"]
    assert moco("convert", DIGITS, "-o", tmp_path / "m.canon", *lossy, "--report", path).status == 1
    page = visit(path)
    assert page.inner_text("#verdict") == "differs from TensorFlow"
    page.locator("#verification").get_by_role("button", name="net/dense/MatMul").click()
    assert page.inner_text("#details .name") == "net/dense/MatMul"


def test_going_to_an_end_of_the_graph_leaves_no_half_of_the_view_empty(visit, blocks):
    page = visit(blocks)
    view = page.locator("#after .viewport").bounding_box()
    press(page, "a", "End")
    assert view["y"] + view["height"] - middle(page.locator("#after .box.selected"))[1] < 60
    press(page, "Home")
    assert middle(page.locator("#after .box.selected"))[1] - view["y"] < 60


@pytest.mark.parametrize("size", [WIDE, NARROW])
def test_a_removed_node_names_its_pass_and_links_to_where_it_went(visit, digits, size):
    page = visit(digits, size)
    if size == NARROW:
        page.get_by_role("button", name="Before").click()
    page.mouse.click(*middle(page.locator("#before .removed").first))
    assert "RemoveNoOps removed it" in page.inner_text("#details .steps")
    page.locator("#details h3 + .link").first.click()
    assert page.inner_text("#details h2") == "Conv after"
    assert is_in_view(page, "after", page.locator("#after .box.selected"))
    assert {"net/conv2d/Conv2D", "net/conv2d/BiasAdd"} <= set(marked(page, "before", "related"))


@pytest.mark.parametrize("size", [WIDE, NARROW])
def test_dragging_pans_and_the_wheel_zooms_about_the_pointer(visit, digits, size):
    page = visit(digits, size)
    first = page.locator("#after .operator").first
    x, y = middle(first)
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x - 40, y + 70, steps=3)
    page.mouse.up()
    assert middle(first) == near((x - 40, y + 70))
    assert marked(page, "after", "selected") == []

    old_width = width(first)
    page.mouse.wheel(0, -200)
    page.wait_for_function(
        "() => !document.querySelector('#after svg g').outerHTML.includes('scale(1)')"
    )
    assert width(first) > 1.3 * old_width
    assert middle(first) == near((x - 40, y + 70))

    page.locator("#after").get_by_role("button", name="Fit").click()
    assert all(is_in_view(page, "after", one) for one in page.locator("#after .terminal").all())


def test_a_pinch_zooms_between_the_fingers(visit, digits):
    page = visit(digits, NARROW)
    first = page.locator("#after .operator").first
    (x, y), old_width = middle(first), width(first)
    screen = page.context.new_cdp_session(page)
    for kind, spread in (("touchStart", 30), ("touchMove", 45), ("touchMove", 60)):
        fingers = [{"x": x + side * spread, "y": y, "id": side + 1} for side in (-1, 1)]
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    assert width(first) == pytest.approx(2 * old_width, rel=0.03)
    assert middle(first) == near((x, y))


@pytest.mark.parametrize("size", [WIDE, NARROW])
def test_tab_goes_through_the_page_and_shows_where_it_is(visit, digits, size):
    page = visit(digits, size)
    outline = """() => {
        const at = document.activeElement;
        const [own, frame] = [getComputedStyle(at), getComputedStyle(at, "::after")];
        return [at.ariaLabel, own.outlineStyle === "solid" || frame.borderStyle === "solid"];
    }"""
    stops = []
    while "Details" not in stops:
        press(page, "Tab")
        label, is_outlined = page.evaluate(outline)
        stops.append(label)
        assert is_outlined and len(stops) < 50, stops
    assert "The graph after" in stops
    press(page, "Shift+Tab")
    assert focused(page) == "The graph after"


def test_arrows_follow_edges_and_take_each_way_at_a_fork(visit, tmp_path):
    ways = [
        node("sine", "Sin", "x"),
        node("cosine", "Cos", "x"),
        node("sum", "Add", "sine", "cosine"),
    ]
    page = visit(report_of_text(tmp_path, *ways))

    def after(*keys):
        press(page, *keys)
        (name,) = marked(page, "after", "selected")
        return name

    assert after("a", "ArrowDown") == "x:0"
    assert {after("ArrowDown", "ArrowLeft"), after("ArrowRight")} == {"sine", "cosine"}
    assert after("ArrowDown") == "sum"
    assert marked(page, "before", "related") == ["sum"]
    assert after("ArrowUp", "ArrowUp") == "x:0"
    assert after("End") == "sum:0"
    press(page, "b")
    assert (focused(page), marked(page, "before", "selected")) == ("The graph before", ["sum:0"])
    press(page, "Escape")
    assert marked(page, "before", "selected") == marked(page, "after", "related") == []


def test_the_list_of_keys_opens_and_gives_the_focus_back(visit, digits):
    page = visit(digits, NARROW)
    press(page, "a", "?")
    assert page.get_by_text("Along an edge").is_visible()
    press(page, "Escape")
    assert not page.is_visible("#keys")
    assert focused(page) == "The graph after"


@pytest.mark.parametrize("size", [WIDE, NARROW])
def test_every_result_is_reached_with_the_details_beside_it(visit, blocks, size):
    page = visit(blocks, size)
    search(page, "block7/")
    assert page.inner_text("#result-count") == "Found 100 after, 100 before"
    press(page, "ArrowUp")
    assert marked(page, "before", "selected") == ["block7/unit9/n799"]
    results, details = (
        page.locator("#results").bounding_box(),
        page.locator("#details").bounding_box(),
    )
    assert results["height"] > 60 and details["height"] > 100
    assert results["y"] + results["height"] <= details["y"]
    assert page.inner_text("#details .name") == "block7/unit9/n799"

    page.hover("#results")
    page.mouse.wheel(0, -150 * 40)
    page.get_by_role("option").filter(has_text="n748").click()
    assert marked(page, "after", "selected") == ["block7/unit4/n748"]
    press(page, "Escape")
    assert not page.is_visible("#results")
    assert focused(page) == "The graph after"


def test_a_tensor_a_weight_and_an_address_each_find_their_node(visit, digits):
    page = visit(digits, anchor="#net/conv2d%2FBiasAdd:0")
    assert marked(page, "before", "selected") == ["net/conv2d/BiasAdd"]
    for text in ("net/conv2d/Conv2D:0", "net/conv2d/Conv2D/ReadVariableOp"):
        search(page, text)
        press(page, "Enter")
        assert marked(page, "before", "selected") == ["net/conv2d/Conv2D"]
        press(page, "Escape", "Escape")


def test_a_group_opens_and_closes_under_the_pointer(visit, blocks):
    page = visit(blocks)
    group = box(page, "before", "block3")
    place = middle(group)
    assert page.locator("#before .box").count() == 22
    for is_open in ("true", "false"):
        page.mouse.click(*place)
        assert group.get_attribute("aria-expanded") == is_open
        assert middle(group) == near(place)
    assert marked(page, "after", "related") == ["block3"]


def test_the_way_out_of_a_group_is_always_at_hand(visit, blocks):
    page = visit(blocks)
    search(page, "n1234")
    press(page, "Enter")
    crumbs = page.locator("#after .breadcrumbs button span")
    assert crumbs.all_inner_texts() == ["block12", "unit3"]
    assert is_in_view(page, "before", box(page, "before", "block12/unit3/n1234"))
    press(page, "Backspace")
    assert marked(page, "after", "selected") == ["unit3"]
    press(page, "Enter", "ArrowDown")
    assert marked(page, "after", "selected") == ["block12/unit3/n1230"]
    crumbs.first.click()
    assert page.locator("#after .box").count() == 22
    assert is_in_view(page, "after", box(page, "after", "block12"))


def test_groups_that_opened_to_follow_the_selection_close_when_it_moves_on(visit, blocks):
    page = visit(blocks)
    for name in ("n1234", "n1777"):
        search(page, name)
        press(page, "Enter")
    assert page.locator("#before .frame-title > title").all_text_contents() == ["block17", "unit7"]


def test_the_map_moves_the_view_through_a_graph_with_all_groups_open(visit, blocks):
    page = visit(blocks)
    press(page, "a", "o")
    assert page.locator("#after .operator").count() == 2000
    strip = page.locator("#after .overview").bounding_box()
    page.mouse.click(strip["x"] + 20, strip["y"] + strip["height"] * 15.5 / 20)
    assert page.locator("#after .breadcrumbs button span").first.inner_text() == "block15"


def test_the_layout_fits_every_width(visit, digits):
    page = visit(digits)
    overflowing = """() => [...document.querySelectorAll("header > *, main > *, .tools > *")]
        .filter((part) => part.checkVisibility() && part.getBoundingClientRect().right > innerWidth)
        .map((part) => part.outerHTML.slice(0, 60))"""
    for size, graph_count in {360: 1, 719: 1, 720: 1, 960: 2, 1339: 2, 1340: 2, 1920: 2}.items():
        page.set_viewport_size({"width": size, "height": 700})
        assert page.evaluate(overflowing) == [], size
        views = [view.bounding_box() for view in page.locator(".viewport:visible").all()]
        assert len(views) == graph_count
        assert all(view["width"] > 280 and view["height"] > 280 for view in views), size
        press(page, "s")
        assert page.is_visible("#totals")
        press(page, "Escape")


def test_a_tangled_graph_has_no_overlaps_and_every_edge_joins_two_boxes(visit, tmp_path):
    rng, names, nodes = random.Random(1), ["x"], []
    for n in range(120):
        name = f"part{n // 30}/{rng.choice('abc')}{n // 15}/n{n}"
        nodes.append(node(name, "Atan2", rng.choice(names[-3:]), rng.choice(names)))
        names.append(name)
    page = visit(report_of_text(tmp_path, *nodes))
    press(page, "b", "o")
    boxes, ends = page.evaluate("""() => {
        const rect = (body) => {
            const { e, f } = body.parentNode.transform.baseVal[0].matrix;
            return [e, f, e + body.width.baseVal.value, f + body.height.baseVal.value];
        };
        // An edge ends in its arrowhead, whose second stroke is 6.52 long.
        const ends = (p) => [0, p.getTotalLength() - 6.52].map((at) => p.getPointAtLength(at));
        const all = (selector) => [...document.querySelectorAll(`#before ${selector}`)];
        return [all(".body").map(rect), all(".edge").flatMap(ends).map(({ x, y }) => [x, y])];
    }""")
    assert len(ends) > 2 * len(boxes) > 200
    for a, b in itertools.combinations(boxes, 2):
        assert a[2] < b[0] or b[2] < a[0] or a[3] < b[1] or b[3] < a[1]
    tops = [((left + right) / 2, top) for left, top, right, _ in boxes]
    bottoms = [((left + right) / 2, bottom) for left, _, right, bottom in boxes]
    for points, ports in ((ends[::2], bottoms), (ends[1::2], tops)):
        assert all(any(abs(x - u) + abs(y - v) < 2 for u, v in ports) for x, y in points)


def test_names_stay_text(visit, write, tmp_path):
    names = [
        "<script>",
        "</script><script>window.hit=1</script>",
        "<img src=x onerror=hit=1>{{data}}",
    ]
    model = write("<i>.pbtxt", placeholder("x", 2) + "".join(chain(names)))
    page = visit(report_of(model, tmp_path))
    search(page, "<")
    for name in names:
        press(page, "ArrowDown")
        assert page.inner_text("#details .name") == name
    assert page.evaluate("window.hit") is None
    assert page.locator("img, i").count() == 0
    assert page.inner_text("#title") == "<i>.pbtxt"
