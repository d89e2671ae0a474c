"""report.html in headless Chromium, for runs of scripted models."""

import json
import shutil
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

import evosearch
from conftest import evo
from scripted import biased, climbing, plateau, program

MARKUP = "</script></pre><img src=x onerror=alert(1)><!--<script>"
DRAW = "def draw(axes, instance, output):\n    axes.set_title(f'{instance} gives {output}')"


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser):
    """Opens a report, and fails if that makes any request, error or alert."""
    context, trouble = browser.new_context(offline=True), []

    def open_report(run, width=1200):
        page, url = context.new_page(), Path(run, "report.html").resolve().as_uri()
        page.set_viewport_size({"width": width, "height": 900})
        for event in ("pageerror", "dialog"):
            page.on(event, lambda happening: trouble.append(happening))
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("request", lambda r: r.url.startswith((url, "data:")) or trouble.append(r.url))
        page.goto(url)
        expect(page.locator("#found")).to_contain_text(" of ", timeout=30_000)
        return page

    yield open_report
    context.close()
    assert not trouble


def wasteful(body):
    return {0: "I cannot.", 1: program("1 / 0"), 2: program(0.5)}.get(body["seed"] % 8) or climbing(
        body
    )


def test_a_program_run_from_top_to_bottom(serve, program_task, home, visit):
    (home / "draw.py").write_text(DRAW)
    priced = {"price": {"prompt": 1, "completion": 2}}
    task = program_task(serve(wasteful), draw="draw.py", model=priced, concurrency=1)
    result = evosearch.search(task, "run", force=True)
    table, page = evosearch.load("run"), visit("run")

    assert page.locator("h2").all_inner_texts() == [
        "The verdict",
        "The ledger",
        "The winner",
        "Best score against queries",
        "The split of the queries",
        "What each earned",
        "The pool's diversity",
        "The winner's ancestry",
        "Every candidate",
    ]
    expect(page.locator("#verdict")).to_contain_text(f"R_screen = {result.screen.r_screen:.3f}")
    expect(page.locator("#verdict")).to_contain_text(f"{result.spent.dollars:.4f}")
    expect(page.locator(".figure").first).to_contain_text(f"{result.best.test_score:.6g}")
    expect(page.locator(".removed")).to_have_text("- return 0.0")
    expect(page.locator(".added")).to_have_text(f"+ return {result.best.score:.6f}")
    assert page.locator("img").evaluate_all("all => all.map(i => i.naturalWidth > 0)") == [True] * 2
    assert page.locator(".chart .legend").count() == 4
    for name in ("greedy", "beam", "frontier"):
        expect(page.locator("#progress .legend")).to_contain_text(name)
    ancestors = page.evaluate("ancestry.data.flatMap(trace => trace.customdata ?? [])")
    assert {result.best.query, *table.parents[result.best.query]} <= set(ancestors)
    wasted = table.fate.isin(["duplicate", "twin", "failed", "unusable", "dropped"]).sum()
    expect(page.locator("#waste")).to_contain_text(f"{wasted} of 60 queries")
    expect(page.locator("#waste")).to_contain_text("ZeroDivisionError")

    page.locator("#rows tbody tr").first.click()
    expect(page.locator("#detail h2")).to_contain_text(f"Query {result.best.query}:")
    best = table.loc[result.best.query]
    assert page.locator("#detail pre").all_text_contents() == [
        best.candidate,
        best.prompt,
        best.reply,
    ]
    page.keyboard.press("Escape")
    page.get_by_label("Where to search").select_option("reply")
    page.get_by_role("searchbox").fill("i CANNOT")
    expect(page.locator("#rows tbody .fate")).to_have_text(
        ["unusable"] * sum(table.fate == "unusable")
    )


def test_an_exemplar_run_shows_its_set_and_its_mistakes_on_a_phone(serve, exemplar_task, visit):
    result = evosearch.search(exemplar_task(serve(biased)), "run")
    page = visit("run", width=375)
    exemplars = json.loads(Path("run/best.json").read_text())["exemplars"]
    expect(page.locator(".exemplars li")).to_have_text(
        [f"{e['label']} {e['text']}" for e in exemplars]
    )
    right, wrong = (
        sum(map(int, page.locator(f"td.{c}").all_inner_texts())) for c in ("right", "wrong")
    )
    assert (right + wrong, right / 16) == (16, result.best.test_score)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_text_from_users_and_models_stays_text(serve, program_task, visit):
    def script(body):
        if body["seed"] % 2:
            return MARKUP
        return program(f"{body['seed']}  # {MARKUP}")

    evosearch.search(
        program_task(serve(script), goal=MARKUP, budget={"queries": 16}), "<b>run", True
    )
    page = visit("<b>run")
    expect(page.locator(".goal")).to_have_text(MARKUP)
    expect(page.locator(".added")).to_contain_text(MARKUP)
    page.locator("#rows tbody tr").first.click()
    expect(page.locator("#detail")).to_contain_text(MARKUP)
    assert page.locator("img, .eyebrow b").count() == 0


def test_a_long_run_pages_and_searches_across_chunks(visit):
    overrides = ["budget.queries=2500"]
    evosearch.search(Path(__file__).parents[2] / "tasks/gaussian", "run", True, overrides=overrides)
    page = visit("run")
    page.get_by_label("Order").select_option("query")
    page.get_by_role("button", name="Next").click()
    expect(page.locator("#rows tbody td").first).to_have_text("26")
    page.get_by_role("searchbox").fill(evosearch.load("run").candidate[2345])
    expect(page.locator("#rows tbody td").first).to_have_text("2345")


def test_it_is_rebuilt_during_a_run(serve, program_task, visit):
    reached, go_on = threading.Event(), threading.Event()

    def script(body):
        if len(server.requests) == 8:
            reached.set()
            go_on.wait(60)
        return plateau(body)

    server = serve(script)
    run = threading.Thread(
        target=evosearch.search, args=[program_task(server, concurrency=1), "run"]
    )
    run.start()
    try:
        reached.wait(60)
        assert evo("report", "run").stdout == "run/report.html\n"
        page = visit("run")
    finally:
        go_on.set()
        run.join()
    expect(page.locator("h1")).to_contain_text("Still running")
    expect(page.locator("#found")).to_contain_text("of 8")
    expect(visit("run").locator("h1")).to_contain_text("Refused")
