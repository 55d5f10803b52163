import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, assert_same_run, events, last_checkpoint, rows, same_weights, small_run

import plasticine
from plasticine.cli.main import main

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = [
    pytest.param(source, id=f"{page.stem}-{index}")
    for page in PAGES
    for index, source in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.S))
]


@pytest.mark.parametrize("source", EXAMPLES)
def test_a_python_example_runs(source):
    exec(source, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_and_shipped_names_exist(page):
    text = page.read_text()
    linked = [page.parent / name for name in re.findall(r"\]\((?!http)([^)#]+)", text)]
    shipped = [
        ROOT / name
        for name in re.findall(r"(?:experiments|callbacks|loggers)/[a-z_/]+\.yaml", text)
    ]
    assert [path for path in linked + shipped if not path.exists()] == []


def test_the_site_builds_with_no_broken_link_and_an_entry_for_each_public_class():
    for name in ("docs", "plasticine"):
        shutil.copytree(ROOT / name, name)
    shutil.copy(ROOT / "mkdocs.yml", ".")
    subprocess.run([sys.executable, "-m", "zensical", "build", "--strict"], check=True)
    assert [page for page in PAGES[1:] if page.name not in Path("mkdocs.yml").read_text()] == []
    reference = Path("site/api/index.html").read_text()
    for package in (plasticine.algorithms, plasticine.callbacks, plasticine.optim):
        assert [n for n in package.__all__ if f'id="{package.__name__}.{n}"' not in reference] == []


def commands_of(page):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.S)
    lines = map(shlex.split, "".join(blocks).replace("\\\n", "").splitlines())
    return [rest for program, *rest in lines if program.endswith("plasticine")]


def shortened(command):
    """A run in a named folder is read by later commands, so it has to finish."""
    fit = "--data.steps_per_task=512" if "--run_dir" in command else "--stop_after=1"
    options = {
        "fit": [fit, "--compile=false"],
        "sweep": ["--dry_run"],
        "diagnose": ["--probe_repeats=0"],
    }
    return command + options.get(command[0], [])


@pytest.mark.parametrize(
    "page", ["index", "configuration", "methods", "metrics", "studies", "runs", "extending"]
)
def test_a_pages_commands_run_in_turn(files_of_the_docs, page):
    commands = [each for each in commands_of(f"docs/{page}.md") if "help" not in str(each)]
    assert {main(shortened(command)) for command in commands} == {0}


@pytest.mark.slow
def test_the_first_study_shows_what_it_says(files_of_the_docs):
    assert {main(command) for command in commands_of("docs/index.md")} == {0}
    accuracy = {row["round"]: float(row["return"]) for row in rows("runs/plain", "episodes")}
    assert accuracy["0"] > 0.8 > 0.3 > accuracy["11"]
    assert Path("runs/first/report/figures/correlations.pdf").exists()


@pytest.fixture
def files_of_the_docs(monkeypatch):
    """Each block that begins with a file's name, saved under that name."""
    text = "".join(page.read_text() for page in PAGES)
    for content, name in re.findall(r"```\w+\n(# (\w+\.(?:py|yaml))\n.*?)```", text, re.S):
        Path(name).write_text(content)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.parametrize("algorithm", ["TD3", "PPO"])
def test_the_method_in_the_docs_runs_as_written(files_of_the_docs, algorithm):
    assert len(Path("shrink.py").read_text().splitlines()) <= 30
    plain = small_run(algorithm, rounds=2)
    listed = {**plain, "trainer.callbacks+": "shrink.ShrinkBack"}
    whole = plasticine.fit(overrides=listed).run_dir
    assert [row["step"] for row in events(whole, "shrink_back")] == ["200"]
    folders = (whole, plasticine.fit(overrides=plain).run_dir)
    assert not same_weights(*(last_checkpoint(folder)["state_dict"] for folder in folders))
    plasticine.fit(overrides=listed, run_dir="parts", stop_after=100)
    assert_same_run(whole, plasticine.fit(overrides=listed, run_dir="parts").run_dir)


def test_the_network_in_the_docs_has_the_sites_that_they_say(files_of_the_docs):
    critic = plasticine.fit("my_network.yaml", overrides=small_run("PPO", steps=32)).agent.critic
    body = critic.body
    found = [(site.layer, site.units, site.consumers) for site in critic.sites]
    assert found == [(body.embed, 128, []), (body.inner, 128, [body.outer])]


def test_the_published_simba_in_the_docs_has_its_sizes():
    [block] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/methods.md").read_text(), re.S)
    Path("simba.yaml").write_text(block)
    shorter = {"data.steps_per_task": 8, "data.rounds": 2}
    agent = plasticine.fit("experiments/quickstart.yaml", "simba.yaml", overrides=shorter).agent
    assert [[site.units for site in n.sites] for n in agent.networks] == [[512], [2048, 2048]]
