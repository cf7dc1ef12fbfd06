import html
import math
import re
import shutil
import sys

import lem_report
import numpy as np
import pytest
from lem_report.cli import main
from lem_report.labels import format_plot_labels
from playwright.sync_api import sync_playwright

import lem_framework as lem
from lem_framework.engine.explanation import Progress, Sensitivity
from lem_framework.language import parse_constraint

MARKUP = "</script><b>"
LINK = '<a href="https://example.invalid">$x$</a>'
SPACE = {
    MARKUP: lem.Nominal([MARKUP, LINK, "plain"]),
    "step": lem.Real(1e-3, 1, log=True),
    "ribs": lem.Integer(1, 8),
    "coats": lem.Integer(1, 3, when="ribs > 2"),
}


def evaluate_with_failures(design):
    if design[MARKUP] == MARKUP and design["step"] > 0.01:
        return lem.Outcome.failed(MARKUP, "<img src=x onerror=alert(1)>")
    return {"value": design["ribs"] + design["step"], "note": MARKUP, "constraints": [2 - design["ribs"]]}


def tell_sample(optimizer, objective, count):
    space = optimizer.problem.space
    for design in map(space.decode, space.sample(count, np.random.default_rng(0))):
        optimizer.tell(design, objective(design))
    return optimizer.result()


def create_sampled_result(objective, count, space=SPACE, **settings):
    return tell_sample(lem.Optimizer(lem.Problem(space, **settings), plugins=[]), objective, count)


@pytest.fixture(scope="module")
def open_page():
    """Open files in one shared Chromium tab, since a tab takes seconds. Console errors and requests fail the test."""
    browser_errors, opened_urls = [], set()

    def open_page(path):
        if tab.url != path.as_uri():
            opened_urls.add(path.as_uri())
            tab.goto(path.as_uri())
            tab.wait_for_selector("body.drawn")
        assert browser_errors == []
        return tab

    with sync_playwright() as playwright:
        executable = shutil.which("chromium") or playwright.chromium.executable_path
        if not shutil.which(executable):
            pytest.skip("install chromium, or run: playwright install chromium")
        browser = playwright.chromium.launch(executable_path=executable, args=["--disable-gpu"])
        tab = browser.new_page(offline=True)
        tab.set_default_timeout(120_000)
        tab.on("console", lambda message: browser_errors.append(message.text) if message.type == "error" else None)
        tab.on("pageerror", lambda error: browser_errors.append(error))
        tab.on(
            "request", lambda request: browser_errors.append(request.url) if request.url not in opened_urls else None
        )
        yield open_page
        browser.close()
    assert browser_errors == []


@pytest.fixture(scope="module")
def active_result(tmp_path_factory):
    """The result of a run whose report was written while its journal was open."""
    journal = tmp_path_factory.mktemp("run") / "run.db"
    with lem.Optimizer(lem.Problem(SPACE), plugins=["aq"], journal=journal) as optimizer:
        result = tell_sample(optimizer, evaluate_with_failures, 120)
        main([str(journal)])
    return result


@pytest.fixture(scope="module")
def rule_result():
    space = dict.fromkeys("xyz", lem.Real(0, 1)) | {name: SPACE[name] for name in ("step", "ribs", "coats")}
    return create_sampled_result(lambda design: 1, 200, space | {"shape": lem.Nominal([*"abc"])})


@pytest.fixture
def page(open_page, active_result):
    return open_page(active_result.journal.with_suffix(".html"))


def get_column_texts(page, heading):
    number = page.locator("th").all_text_contents().index(heading) + 1
    return page.locator(f"tbody td:nth-child({number})").all_text_contents()


def get_centre(locator):
    locator.scroll_into_view_if_needed()
    box = locator.bounding_box()
    return {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}


def read_visible_text(path):
    """Return the text of a report without a browser, so without what its scripts add."""
    body = path.read_text(encoding="utf-8").partition("<body>")[2].partition("<script")[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def render_text(result, tmp_path):
    return read_visible_text(lem_report.write_report(result, tmp_path / "report.html"))


def evaluate_beam(design):
    a, b = design["a"], design["b"]
    return {"mass": 1 + a + b, "deflection": 1 / (0.2 + a) + b, "gain": 5 * b - a}


def create_front_result(count, objective=evaluate_beam, **settings):
    settings = {"outputs": ["mass", "deflection", "gain"], "minimize": ["mass", "deflection"]} | settings
    return create_sampled_result(objective, count, dict.fromkeys("ab", lem.Real(0, 1)), **settings)


def test_report_of_active_journal_matches_result(page, active_result):
    assert "Still running. Evaluations: 120" in page.inner_text("#summary")
    assert page.locator("#best dl:first-of-type dd").all_text_contents() == [
        str(value) for value in active_result.best.values()
    ]
    rules = [*active_result.failure_rules, *active_result.rules]
    assert page.locator("figcaption p:first-child").all_text_contents() == [str(rule) for rule in rules]
    assert page.locator("figcaption .constraint").all_text_contents() == [active_result.failure_rules[0].constraint]


def test_plots_are_rendered(page, active_result):
    failures = sum(evaluation.value is None for evaluation in active_result.evaluations)
    assert page.locator("#progress .subplot.xy2 .point").count() == failures > 0
    assert page.locator("#progress .subplot.xy .js-line").count() == 1
    for rule in ("failing-1", "good-1"):
        assert page.locator(f"#{rule} .cartesianlayer .point").count() > 70
        assert page.locator(f"#{rule} .cartesianlayer .js-fill").count() == 1
    assert page.locator("#parallel .cartesianlayer .js-line").count() == 120
    assert page.locator("#importance .ytick").all_text_contents() == list(active_result.importance)
    assert page.locator("#actions .ytick").all_text_contents() == ["told"]


def test_names_and_labels_are_escaped(page):
    assert page.locator("body b, body img, .plot .main-svg a").count() == 0
    assert MARKUP in page.locator("th").all_text_contents()
    assert set(get_column_texts(page, MARKUP)) == {MARKUP, LINK, "plain"}
    plot_texts = page.locator("#failing-1 text").all_text_contents()
    assert plot_texts.count(MARKUP) == 2
    assert any(text.startswith('<a href="') and text.endswith("$x$</a>") for text in plot_texts)


def test_table_sorts_filters_and_paginates(page, active_result):
    values = sorted(evaluation.value for evaluation in active_result.evaluations if evaluation.feasible)
    heading = page.get_by_role("button", name="value")
    heading.click()
    assert [float(cell) for cell in get_column_texts(page, "value")] == pytest.approx(values[:25])
    assert get_column_texts(page, "outcome") == ["best"] + ["feasible"] * 24
    assert page.locator("tbody tr.recommended:first-child").count() == 1
    heading.click()
    page.get_by_role("button", name="Next").click()
    assert [float(cell) for cell in get_column_texts(page, "value")] == pytest.approx(values[::-1][25:50])
    assert page.inner_text("#page-range") == "26–50 of 120"

    page.select_option("#category", label="infeasible")
    assert 0 < max(float(cell) for cell in get_column_texts(page, "value")) < 2 < values[0]
    page.select_option("#category", label="all")
    page.fill("#search", "ONERROR")
    failure_count = sum(evaluation.value is None for evaluation in active_result.evaluations)
    assert page.inner_text("#page-range").endswith(f"of {failure_count} selected from 120")
    page.locator("tbody td").first.click()
    assert "<img src=x onerror=alert(1)>" in page.inner_text("dialog[open]")
    page.keyboard.press("Escape")
    page.fill("#search", "")


def test_zoomed_log_axis_has_tick_labels(page):
    layout = lem_report.plot_progress(create_sampled_result(lambda design: design["step"] ** 2, 12)).layout
    assert layout.yaxis.type == "log"
    yaxis = layout.yaxis.to_plotly_json() | {"range": [math.log10(6050), math.log10(6700)]}
    page.evaluate("async (yaxis) => { await Plotly.relayout('progress', { yaxis }); }", yaxis)
    labels = page.locator("#progress .ytick").all_text_contents()
    assert len(labels) > 2
    assert all(6050 <= float(label) <= 6700 for label in labels)


def test_selection_box_filters_lines_and_table(page, active_result):
    lines = "document.querySelectorAll('#parallel .cartesianlayer .js-line').length"
    page.locator("#parallel").scroll_into_view_if_needed()
    label = page.locator("#parallel .textpoint", has_text="plain").bounding_box()
    page.mouse.move(label["x"], label["y"] - 2)
    page.mouse.down()
    page.mouse.move(label["x"] + 70, label["y"] + 40, steps=2)
    page.mouse.up()
    page.wait_for_function(f"() => {lines} < 120")
    expected_count = sum(evaluation.design[MARKUP] == "plain" for evaluation in active_result.evaluations)
    assert page.evaluate(lines) == expected_count
    assert page.inner_text("#page-range") == f"1–25 of {expected_count} selected from 120"
    assert set(get_column_texts(page, MARKUP)) == {"plain"}
    page.click("#clear-selection")
    page.wait_for_function(f"() => {lines} == 120")
    assert page.inner_text("#page-range") == "1–25 of 120"


def test_front_on_phone(open_page, page, tmp_path):
    result = create_front_result(14, maximize="gain", constraints={"stiff": "deflection <= 4"})
    page.set_viewport_size({"width": 360, "height": 740})
    session = page.context.new_cdp_session(page)
    session.send("Emulation.setTouchEmulationEnabled", {"enabled": True})
    open_page(lem_report.write_report(result, tmp_path / "front.html"))
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    covered_or_cut_elements = page.evaluate("""() => [...document.querySelectorAll(".plot")].flatMap((plot) => {
        const [box, toolbar] = [plot, plot.querySelector(".modebar")].map((item) => item.getBoundingClientRect());
        return [...plot.querySelectorAll(".legendtext, .xtitle, .ytitle, .ytick, .bartext")].filter((element) => {
            const { left, right, top, bottom } = element.getBoundingClientRect();
            const isCovered = top < toolbar.bottom && right > toolbar.left;
            return isCovered || left < box.left - 2 || right > box.right + 2 || bottom > box.bottom + 2;
        }).map((element) => element.textContent);
    })""")
    assert covered_or_cut_elements == []

    markers = page.locator("#front .cartesianlayer .trace:last-child .point")
    assert markers.count() == len(result.pareto_front)
    page.select_option("[data-role=x]", label="gain")
    assert page.text_content("#front .xtitle") == "gain (maximized)"
    lefts = markers.evaluate_all("(markers) => markers.map((marker) => marker.getBoundingClientRect().left)")
    centre = get_centre(markers.nth(int(np.argmax(lefts))))
    session.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [centre]})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.get_by_text("The selected design").wait_for()
    expected = max(result.pareto_front, key=lambda evaluation: evaluation.outputs["gain"])
    cells = [float(text) for text in page.locator("#front-design dd").all_text_contents()[:5]]
    assert cells == pytest.approx([*expected.values, *expected.design.values()])
    session.detach()
    page.set_viewport_size({"width": 1280, "height": 720})


def test_single_evaluation(tmp_path):
    assert "7.5 is the lowest value" in render_text(create_sampled_result(lambda design: 7.5, 1), tmp_path)


def test_all_evaluations_failed(open_page, tmp_path):
    problem = lem.Problem(SPACE, lambda design: math.nan)
    result = lem.optimize(problem, 9, plugins=[], journal=tmp_path / "run.db")
    page = open_page(lem_report.write_report(result, tmp_path / "failed.html"))
    assert page.locator("#best :is(h2, h3)").all_text_contents() == ["Every evaluation failed", "returned nan (9)"]
    assert "run.db --retry-failed" in page.inner_text("#status")
    assert page.locator("#progress .cartesianlayer .point").count() == 9
    assert get_column_texts(page, "outcome") == ["failed: returned nan"] * 9


def test_exception_is_shown_with_resume_command_and_without_secrets(tmp_path, monkeypatch):
    monkeypatch.setenv("LICENCE_TOKEN", "qwzx-1234")
    journal = tmp_path / "my run.db"
    with pytest.raises(KeyError):
        lem.optimize(lem.Problem(SPACE, lambda design: design["span qwzx-1234"]), 40, plugins=[], journal=journal)
    assert b"qwzx" not in journal.read_bytes()
    main([str(journal)])
    text = read_visible_text(journal.with_suffix(".html"))
    for expected in ("KeyError: 'span ***'", f"--resume '{journal}'", "0 of 40", "No evaluation finished"):
        assert expected in text


def test_run_without_finished_evaluation(tmp_path):
    with lem.Optimizer(lem.Problem(SPACE), budget=50, plugins=[], journal=tmp_path / "run.db") as optimizer:
        optimizer.ask()
        main([str(tmp_path / "run.db")])
    text = read_visible_text(tmp_path / "run.html")
    assert re.search(
        r"Evaluations: 0 of 50\..* Written \d{4}-\d\d-\d\d \d\d:\d\d.*No evaluation has finished yet", text
    )
    assert "feasible" not in text
    (tmp_path / "run.db").unlink()
    assert "Evaluations: 0." in render_text(optimizer.result(), tmp_path)


@pytest.mark.parametrize("frame_count", [6, 200])
def test_error_line_is_on_rule_card_with_working_directory(tmp_path, monkeypatch, frame_count):
    monkeypatch.chdir(tmp_path)
    log = "meshing\nError: mesh is degenerate, qwzx-1234\n" + f"    at solve ({'solver/' * 8}mesh.js:7)\n" * frame_count
    (tmp_path / "log.txt").write_text(log)
    script = f"import sys; sys.exit(open({str(tmp_path / 'log.txt')!r}).read())"
    failure = lem.Command([sys.executable, "-S", "-c", script, "--token=qwzx-1234"])({})
    result = create_sampled_result(lambda design: failure if design["x"] > 0.6 else 1, 60, {"x": lem.Real(0, 1)})
    card = render_text(result, tmp_path).partition("fails when")[2]
    assert f"Error: mesh is degenerate, *** Working directory: {failure.folder}" in card
    assert "qwzx" not in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_soft_penalty_is_shown(tmp_path):
    settings = {"maximize": True, "constraints": [lem.Soft("x <= 0.5", 2)]}
    optimizer = lem.Optimizer(lem.Problem({"x": lem.Real(0, 1)}, **settings), plugins=[])
    optimizer.tell({"x": 0.625}, 99.75)
    optimizer.tell({"x": 1.0}, 99.99)
    text = render_text(result := optimizer.result(), tmp_path)
    assert "99.75 is its value Its penalty for soft constraints is 0.25, which gives 99.5." in text
    traces = {trace.name: list(trace.y) for trace in lem_report.plot_progress(result).data}
    assert traces["feasible"] == pytest.approx([99.5, 98.99])
    assert traces["best"] == [99.5]


def test_constraints_are_shown_against_their_limits(tmp_path):
    constraints = {"fits": "x <= 9", "band": "gain = 20..60", "strong": "stress <= 100"}
    problem = lem.Problem({"x": lem.Real(0, 10)}, outputs=["gain", "stress"], minimize="x", constraints=constraints)
    optimizer = lem.Optimizer(problem, plugins=[])
    optimizer.tell({"x": 2}, {"gain": 30, "stress": [10, 75, 40]})
    optimizer.tell({"x": 1}, {"gain": 50, "stress": [10, 120, 40]})
    text = render_text(optimizer.result(), tmp_path)
    for expected in ("x = 2; margin 7", "gain = 30; margin 10", "stress = 75; margin 25"):
        assert expected in text
    strip = (tmp_path / "report.html").read_text(encoding="utf-8").partition('aria-label="gain')[2]
    start, width, best = re.search(r'allowed" x="(.+?)%" width="(.+?)%.*?recommended" cx="(.+?)%', strip, re.S).groups()
    assert (float(best) - float(start)) / float(width) == pytest.approx((30 - 20) / (60 - 20))


def test_constrained_quantity_excludes_outliers_as_its_margin_does(tmp_path):
    problem = lem.Problem({"x": lem.Real(0, 1)}, outputs=["stress"], minimize="x", constraints=["stress <= 100"])
    optimizer = lem.Optimizer(problem, plugins=[])
    for stress in (74, 75, 76, 74, 75, 76, 7500):
        optimizer.tell({"x": 0.5}, {"stress": stress})
    assert "stress = 75 ± 0.37; margin 25" in render_text(optimizer.result(), tmp_path)


@pytest.mark.parametrize("sign", [1, -1])
def test_last_gains_are_magnified(sign):
    optimizer = lem.Optimizer(lem.Problem({"x": lem.Real(0, 1)}, maximize=sign < 0), plugins=[])
    values = sign * np.array([9e5, 2e5, 4e4, 6700, 6500, 6350, 6200, 6060, 6059.99, 8e5])
    for index, value in enumerate(values):
        optimizer.tell({"x": index / 10}, value)
    figure = lem_report.plot_progress(optimizer.result())
    _, markers = figure.select_traces({"yaxis": "y3"})
    assert list(markers.y) == list(values[3:9])
    assert np.ptp(figure.layout.yaxis3.range) < 1.5 * (6700 - 6060)


def test_best_under_noise_is_recommended_design(tmp_path):
    optimizer = lem.Optimizer(lem.Problem({"x": lem.Real(0, 1)}, noisy=True), plugins=[])
    for x, readings in ((0.1, [1, 9, 8, 7]), (0.9, [4, 5, 3, 4])):
        for reading in readings:
            optimizer.tell({"x": x}, reading)
    result = optimizer.result()
    assert f"4 ± {result.standard_error:.2g} is the estimated value" in render_text(result, tmp_path)
    traces = {trace.name: trace for trace in lem_report.plot_progress(result).data}
    assert "best so far" not in traces
    assert list(traces["readings of the best"].y) == [4, 5, 3, 4]
    best = traces["best: estimate ± standard error"]
    assert [*best.y, *best.error_y.array] == [4, result.standard_error]
    (line,) = lem_report.plot_parallel(result).select_traces({"name": "best"})
    assert line.y[0] == 0.9


def test_noisy_front_has_estimates_with_error_bars():
    problem = lem.Problem({"x": lem.Real(0, 1)}, outputs=["a", "b"], minimize=["a", "b"], noisy=True)
    optimizer = lem.Optimizer(problem, plugins=[])
    for x, noise in ((0, 1), (0, -1), (1, 1), (1, -1)):
        optimizer.tell({"x": x}, {"a": 10 * x + noise, "b": 10 - 10 * x + 2 * noise})
    front = lem_report.plot_front(optimizer.result()).data[-1]
    assert [*front.x, *front.y] == [0, 10, 10, 0]
    assert [*front.error_x.array, *front.error_y.array] == pytest.approx([1, 1, 2, 2])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"maximize": ["gain", "a", "a * b", "mass / deflection"]}, "Pareto front: "),
        ({"constraints": {"light": "mass <= 0"}}, "Never met: light"),
    ],
)
def test_several_objectives(tmp_path, settings, expected):
    result = create_front_result(20, **settings)
    assert expected in render_text(result, tmp_path)
    (line,) = lem_report.plot_progress(result).data
    assert line.y[-1] == result.compute_hypervolumes()[-1]


def test_explanation_statements_are_shown(tmp_path):
    statements = {
        "sensitivities": (Sensitivity(MARKUP, "constraint", ("x",), 0.5, 2.0),),
        "progress": Progress(1, 1, 0.0, is_improving=False),
        "trends": create_front_result(60, maximize="gain").explanation.trends,
    }

    class Explainer:
        @lem.hookimpl
        def lem_explain(self):
            return lem.Explanation((), (), {}, 0, 0, **statements)

    optimizer = lem.Optimizer(lem.Problem(SPACE), plugins=[Explainer()])
    text = render_text(tell_sample(optimizer, lambda design: 1, 1), tmp_path)
    for statement in (*statements["sensitivities"], statements["progress"], statements["trends"][0]):
        assert str(statement) in text


@pytest.mark.filterwarnings("error")
def test_values_at_both_ends_of_float_range(tmp_path):
    result = create_sampled_result(lambda design: 1e308 * design["x"], 20, {"x": lem.Real(-1.5, 1.5)})
    assert f"{result.value:.8g} is the lowest value" in render_text(result, tmp_path)


@pytest.mark.parametrize("padding", [0, 200])
def test_long_labels_stay_distinct(padding):
    names = [
        f"suspension_{'x' * padding}_{a}_{'y' * padding}_{b}_{'z' * padding}_damper_mm"
        for a in "abcde"
        for b in range(6)
    ]
    labels = format_plot_labels(names, width=12, max_lines=5)
    assert len(set(labels)) == 30
    assert max(len(line) for label in labels for line in label.split("<br>")) <= 12
    assert max(label.count("<br>") for label in labels) < 8


def test_plots_show_long_names_in_full():
    names = [f"suspension_{position}_damper_mm" for position in ("front_left", "front_right", "rear_left")]
    result = create_sampled_result(lambda design: sum(design.values()), 40, dict.fromkeys(names, lem.Real(0, 1)))
    axes = lem_report.plot_importance(result).layout.yaxis, lem_report.plot_parallel(result).layout.xaxis
    for axis in axes:
        assert {label.replace("<br>", "") for label in axis.ticktext} >= {*names}


def test_best_design_satisfies_graded_constraints(tmp_path):
    space = {name: lem.Integer(0, 1) for name in "abc"}
    problem = lem.Problem(space, lambda design: (sum(design.values()), [design["c"]]), maximize=True)
    lem.optimize(problem, 20, seed=1, plugins=[], journal=tmp_path / "run.db")
    main([str(tmp_path / "run.db"), "-o", str(tmp_path / "page.html")])
    text = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "<dt>a</dt><dd>1</dd><dt>b</dt><dd>1</dd><dt>c</dt><dd>0</dd>" in text
    assert "Space exhausted." in text


def test_subsampling_keeps_rare_failures_and_best():
    result = create_sampled_result(
        lambda design: math.nan if design["x"] > 0.999 else design["x"], 3000, {"x": lem.Real(0, 1)}
    )
    traces = {trace.name: trace for trace in lem_report.plot_progress(result).data}
    assert len(traces["feasible (1 in 3)"].x) == 999
    assert len(traces["failed"].x) == 3
    assert traces["best so far"].y[-1] == result.value


@pytest.mark.parametrize(
    "text",
    [
        "x + y + z > 1.5",
        "x * step / ribs > 0.01 and y < 0.6",
        "x > 0.2 and y - z < 0.3 and ribs > 2 and step < 0.3",
        "ribs >= 4 and coats < 3",
        "[shape = 'a' v 'c'] and ribs != 3",
        "x < 0.2 or y > 0.7",
    ],
)
def test_shaded_area_contains_exactly_the_covered_designs(rule_result, text):
    rule = parse_constraint(text, rule_result.problem.space.by_name)
    shading, *scatters = lem_report.plot_rule(rule_result, lem.FailureRule(rule, 0, 0, "", 0)).data
    rectangles = [(shading.x[i], shading.x[i + 2], shading.y[i], shading.y[i + 2]) for i in range(0, len(shading.x), 6)]
    shaded_rows = {
        row
        for scatter in scatters
        for row, x, y in zip(scatter.customdata, scatter.x, scatter.y, strict=True)
        if scatter.yaxis == "y" and any(left < x < right and low < y < high for left, right, low, high in rectangles)
    }
    assert shaded_rows == set(np.flatnonzero(rule.holds(rule_result.history.points))) != set()


def test_invalid_paths_are_reported_and_nothing_is_overwritten(active_result, tmp_path, capsys):
    original_content = active_result.journal.read_bytes()
    (tmp_path / "notes.db").write_text("not a journal")
    (tmp_path / "index.html").write_text("<h1>Home</h1>")
    main([str(active_result.journal)])  # An earlier report is replaced.
    for arguments, expected_message in (
        ([tmp_path / "missing.db"], "missing.db"),
        ([tmp_path / "notes.db"], "notes.db"),
        ([active_result.journal, "-o", active_result.journal], "is not a report"),
        ([active_result.journal, "-o", tmp_path / "index.html"], "is not a report"),
        ([active_result.journal, "-o", tmp_path / "nowhere" / "a.html"], "nowhere"),
    ):
        with pytest.raises(SystemExit, match="2"):
            main([str(argument) for argument in arguments])
        assert expected_message in capsys.readouterr().err
    assert active_result.journal.read_bytes() == original_content
    assert (tmp_path / "index.html").read_text() == "<h1>Home</h1>"


@pytest.mark.parametrize(
    ("limit", "expected"),
    [(2, "<dt>&lt;/script&gt;&lt;b&gt;</dt><dd>margin 0, active"), (99, "Never met: &lt;/script")],
)
def test_named_outputs_and_rows_without_a_value(tmp_path, limit, expected):
    def evaluate(design):
        outputs = {"error": np.full(50, design["step"])} | ({"gain": design["ribs"]} if design["ribs"] < 7 else {})
        return lem.Outcome(lem.Status.OK, outputs=outputs)

    constraints = {MARKUP: f"gain >= {limit}"}
    settings = {"outputs": ["gain", "error"], "minimize": "gain + average(error)", "constraints": constraints}
    result = create_sampled_result(evaluate, 32, **settings)
    page = lem_report.write_report(result, tmp_path / "report.html").read_text(encoding="utf-8")
    for text in (expected, "<dt>gain</dt>", "(50 components)", '"incomplete"'):
        assert text in page
