"""What a report writes, opened with the programs that its readers use."""

import csv
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pypdf
import pytest
from helpers import ROOT, TEN_METRICS, small_run
from made_runs import make_run, summarized
from selenium import webdriver
from selenium.webdriver.common.by import By

import plasticine
from plasticine.analysis.bootstrap import Estimate
from plasticine.analysis.scoring import Scoring
from plasticine.cli.main import main
from plasticine.errors import ConfigError
from plasticine.reporting import curves, intervals
from plasticine.reporting.panels import Curve, Panel, plot_panels
from plasticine.reporting.style import paper_style

NAMES = ["=1+1<b>_&%$", "_$x^2$ \\input{a} #~", "[1] λ|--<script>document.title=1</script>", "@[b]"]


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def pdf_text(path):
    return " ".join(page.extract_text() for page in pypdf.PdfReader(path).pages)


def read_csv(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_scores(names, path="s.csv"):
    rng = np.random.default_rng(0)
    rows = [
        (name, task, seed, rng.normal()) for name in names for task in "ab" for seed in range(3)
    ]
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("method", "task", "seed", "score"), *rows])
    return path


@pytest.fixture
def browser(tmp_path):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    quiet = ["disable-background-networking", "disable-component-update", "disable-sync"]
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", *quiet]
    for flag in [
        *flags,
        f"user-data-dir={tmp_path / 'profile'}",
        *["no-sandbox"] * (os.geteuid() == 0),
    ]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, service) as driver:
        yield driver


@needs("chromedriver")
def test_the_page_of_real_runs_shows_every_figure_with_nothing_beside_it(browser):
    listed = ["Rational", "Reset", "PlasticityMetrics", "RationalMetrics", "NTK", "Evaluation"]
    settings = small_run("PPO", "gym/CartPole-v1", 128, rounds=2, redraw=["ObservationOffset"])
    settings |= {"trainer.callbacks": listed, "NTK.samples": 16, "Evaluation.tasks": "all"}
    for seed in range(3):
        plasticine.fit(overrides=settings, seed=seed)
    plasticine.fit(overrides=settings, seed=3, stop_after=128)
    report = plasticine.report("runs", out="out")
    figures = {path.stem for path in Path("out/figures").glob("*.pdf")}
    assert figures == {path.stem for path in Path("out/figures").glob("*.png")}
    assert figures >= {
        *("training_curves", "evaluation_curves", "task_scores", "aggregates", "continual"),
        *("performance_profiles", "evaluation_matrix", "rational_shapes", "ntk_spectra"),
        *(f"metric-{name}" for name in [*TEN_METRICS, "ntk_rank", "rational_gradient_norm"]),
    }

    browser.get(Path(shutil.copy(report.page, "alone.html")).resolve().as_uri())
    widths = browser.execute_script("return [...document.images].map(each => each.naturalWidth)")
    assert widths == [1350] * len(figures)
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert browser.get_log("browser") == []
    assert (
        "seed 3: unfinished, at step 128 of 256"
        in browser.find_element(By.CLASS_NAME, "notes").text
    )
    cells = [cell.text for cell in browser.find_elements(By.CSS_SELECTOR, ".summary td")]
    assert cells[:2] == ["PPO + Rational + Reset †", "3/4"]
    assert cells[2].startswith(f"{report.summary['iqm'][0]:.3f}")
    links = {link.get_dom_attribute("href") for link in browser.find_elements(By.TAG_NAME, "a")}
    assert all(Path("out", link).is_file() for link in links if not link.startswith("#"))


@needs("chromedriver")
def test_names_stay_text_in_the_page(browser):
    browser.get(plasticine.report(write_scores(NAMES), out="out").page.resolve().as_uri())
    shown = browser.find_elements(By.CSS_SELECTOR, ".summary td:first-child")
    assert [cell.text for cell in shown] == NAMES
    assert not browser.find_elements(By.CSS_SELECTOR, "b, script")


def test_names_stay_text_in_the_figures_the_csv_and_the_terminal(capsys):
    assert main(["report", write_scores(NAMES), "--out", "out"]) == 0
    printed = capsys.readouterr().out
    assert all(name in printed for name in NAMES)
    for figure in ("aggregates", "performance_profiles", "improvement", "improvement_pairs"):
        text = pdf_text(f"out/figures/{figure}.pdf")
        assert all(name in text for name in NAMES[:2]), figure
    summary = read_csv("out/summary.csv")
    assert list(summary[0])[:4] == ["method", "iqm", "iqm_low", "iqm_high"]
    assert [row["method"] for row in summary] == [f"'{NAMES[0]}", *NAMES[1:3], f"'{NAMES[3]}"]
    assert any(float(row["iqm_low"]) < 0 for row in summary)


@needs("pdflatex")
def test_names_stay_text_in_latex():
    Path(write_scores(NAMES)).write_text(Path("s.csv").read_text() + "Short,a,0,1\n")
    plasticine.report("s.csv", out="out")
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    Path("paper.tex").write_text(preamble + r"\input{out/summary.tex}\end{document}")
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], check=True, capture_output=True)
    # LaTeX's default fonts draw an underscore as a rule.
    text = pdf_text("paper.pdf").replace(" ", "").replace("\n", "")
    for expected in ("=1+1<b>&%$", "\\input{a}#", "[1]λ|--<script>", "Short†"):
        assert expected in text
    assert r"{=1+1\ensuremath{<}b\ensuremath{>}\_\&\%\$}" in Path("out/summary.tex").read_text()


def test_the_scores_that_a_report_writes_give_its_summary_again():
    rng = np.random.default_rng(0)
    for seed in range(5):
        make_run(f"runs/{seed}", rng.uniform(0, 1000, 3), seed=seed, rounds=3, finished=seed > 0)
    first = plasticine.report("runs", out="out").summary
    second = plasticine.report("out/scores.csv", out="again").summary
    numbers = [*first.columns[: first.columns.get_loc("complete") + 1]]
    assert first[numbers].equals(second[numbers])
    assert first["iqm_low"][0] < first["iqm"][0] < first["iqm_high"][0]


def task_curves(*paths):
    plots = curves.task_scores(list(summarized(*paths)[0].values()), "")
    return [list(line.get_ydata()) for plot in plots for line in plot.figure.axes[0].lines]


def test_a_score_files_rounds_are_drawn_in_turn_beside_runs_whatever_the_order_of_rows():
    make_run("runs/0", [10 * n for n in range(12)], rounds=12)
    task = "dmc/walker-walk"
    rows = [f"Theirs,{task}@{n},{seed},{n + seed},{task}" for n in range(12) for seed in (0, 1)]
    Path("s.csv").write_text("\n".join(["method,task,seed,score,stream", *sorted(rows)]))
    ours, theirs = task_curves("runs", "s.csv")
    assert ours == pytest.approx(np.arange(12) / 100)
    assert theirs == pytest.approx(np.arange(12) + 0.5)


@pytest.mark.parametrize("tasks", [("a", "b"), ("a@0", "b@1"), ("a@0", "a@2")])
def test_a_score_files_tasks_are_not_drawn_in_an_order_that_it_does_not_give(tasks):
    rows = [f"Theirs,{task},0,0.5,stream" for task in tasks]
    Path("s.csv").write_text("\n".join(["method,task,seed,score,stream", *rows]))
    assert task_curves("s.csv") == []


def test_final_metrics_are_the_last_of_each_network_in_finished_runs():
    name = "plasticity/critic/overestimation"
    for seed in range(3):
        logged = [(995, name, 1), (996, name, 7 + seed), (996, "plasticity/critic/0/grama", 0.5)]
        logged += [(0, "plasticity/critic/at_first", 1), (996, "loss/critic", 2)]
        make_run(f"runs/{seed}", [100], seed=seed, metrics=logged, finished=seed < 2)
    plasticine.report("runs", out="out")
    assert [list(row.values()) for row in read_csv("out/final_metrics.csv")] == [
        ["PPO", "dmc/walker-walk", str(seed), "critic/overestimation", str(7 + seed)]
        for seed in range(2)
    ]


def test_a_curve_has_the_mean_return_the_boundaries_the_interventions_and_the_failed_run():
    fired = [(700, "redo", ""), (1200, "simulator_error", "")]
    for seed, value in enumerate([100, 300]):
        make_run(f"runs/{seed}", [value, 2 * value], seed=seed, rounds=2, events=fired)
    (make_run("runs/2", [900], seed=2, rounds=2, finished=False) / "error.txt").write_text("nan")
    with paper_style():
        [plot] = curves.learning_curves(list(summarized("runs")[0].values()), Scoring())
    [axes] = plot.figure.axes
    failed, mean, marks = axes.lines
    assert (failed.get_marker(), failed.get_xdata()[-1], set(failed.get_ydata())) == (
        "x",
        1000,
        {900},
    )
    assert mean.get_ydata() == pytest.approx(np.where(mean.get_xdata() <= 1000, 200, 400))
    assert list(marks.get_xdata()) == [700]
    assert [segment[0][0] for segment in axes.collections[-1].get_segments()] == [1000]


@pytest.mark.parametrize("count", [1, 10, 52])
def test_any_number_of_methods_on_several_tasks_is_drawn(count):
    logged = [
        (500, "plasticity/actor/feature_norm", 1e-3),
        (1000, "plasticity/actor/feature_norm", 9),
    ]
    for n in range(count):
        for task in ("walk", "run"):
            own = {"model": {"epochs": n}, "metrics": logged}
            make_run(f"runs/{n}/{task}", [10 * n], [f"dmc/walker-{task}"], **own)
    assert len(plasticine.report("runs", out="out").summary) == count
    for figure in ("training_curves", "iqm_curves", "metric-feature_norm", "aggregates"):
        text = " ".join(map(pdf_text, Path("out/figures").glob(f"{figure}*.pdf")))
        assert all(f"epochs={n}" in text for n in range(count) if count > 1)
        assert "PPO" in text


def test_a_heat_map_has_a_cell_around_each_task_the_first_included():
    curve = Curve(np.arange(1.0, 4), Estimate(np.array([10.0, 20, 30])))
    panel = Panel("", "Task", "", dict.fromkeys("ABCDEFGHI", curve))
    [plot] = plot_panels("", "", "", [panel], list(panel.curves))
    [image] = plot.figure.axes[0].images
    assert list(image.get_extent()[:2]) == [0.5, 3.5]
    assert list(image.get_array()[0]) == [10] * 40 + [20] * 40 + [30] * 40


def test_many_methods_are_drawn_and_printed_from_the_best_down(capsys):
    scores = np.random.default_rng(0).permutation(12)
    rows = [f"M{score},a,0,{score}" for score in scores]
    Path("s.csv").write_text("\n".join(["method,task,seed,score", *rows]))
    [plot] = intervals.aggregates(list(summarized("s.csv")[0].values()), "")
    axes = plot.figure.axes[0]
    assert [text.get_text() for text in axes.texts] == [f"M{n}" for n in range(11, -1, -1)]
    assert list(axes.collections[1].get_offsets()[:, 0]) == list(range(11, -1, -1))
    assert axes.lines[0].get_xdata()[0] == scores[0]
    main(["report", "s.csv", "--out", "out"])
    assert re.findall(r"M(\d+) ", capsys.readouterr().out) == [str(n) for n in range(11, -1, -1)]


def test_a_new_report_replaces_the_last_and_no_one_elses_files():
    plasticine.report(write_scores("ABC"), out="out")
    Path("out/figures/mine.png").write_text("mine")
    plasticine.report(write_scores("A"), out="out")
    names = {path.stem for path in Path("out/figures").iterdir()}
    assert names == {"mine", "aggregates", "performance_profiles"}
    Path("theirs").mkdir()
    Path("theirs/index.html").write_text("home")
    for paths, out, cause in [
        (["s.csv"], "theirs", "holds index.html, which no report wrote"),
        (["out/scores.csv"], "out", "would overwrite out/scores.csv, which it reads"),
        (["s.csv"], "s.csv", "is not a folder"),
    ]:
        with pytest.raises(ConfigError, match=cause):
            plasticine.report(*paths, out=out)
    assert [path.read_text() for path in Path("theirs").iterdir()] == ["home"]


def test_released_run_folders_are_reported_without_importing_pytorch():
    script = "import sys, plasticine as p; print(*p.report(sys.argv[1], out='o').notes, sep='\\n')"
    command = [
        sys.executable,
        "-c",
        f"{script}; exit('torch' in sys.modules)",
        ROOT / "tests/released",
    ]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert printed.count("seed 0: unfinished, at step") == 2
