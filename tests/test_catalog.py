"""`plasticine list`, the fragments and the docs' table cannot drift from the classes."""

import inspect
import subprocess
import sys

import pytest
import yaml
from helpers import ROOT, printed_config

from plasticine import algorithms, callbacks
from plasticine.cli.main import main
from plasticine.config import catalog

QUICKSTART = ["--config", "experiments/quickstart.yaml"]
ENTRIES = [entry for folder in catalog.FOLDERS.values() for entry in catalog.entries(folder)]


def test_list_has_one_line_for_each_class_and_experiment(capsys):
    assert main(["list"]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines() if line.startswith(" ")]
    files = [*ROOT.glob("experiments/**/*.yaml"), *ROOT.glob("loggers/*.yaml")]
    names = [*callbacks.__all__, *algorithms.__all__, *(path.stem for path in files)]
    assert len(lines) == len(names)
    assert all(any(name in line[:2] for line in lines) for name in names)
    assert all(line[-1].endswith(".") for line in lines)


def test_list_imports_nothing_heavy():
    script = "import sys, plasticine.cli.main as m; m.main(['list']); exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_the_docs_table_is_what_the_code_gives(capsys):
    main(["list", "--markdown"])
    cure = "run: plasticine list --markdown > docs/catalog.md"
    assert (ROOT / "docs/catalog.md").read_text() == capsys.readouterr().out, cure


def test_every_class_that_needs_no_argument_has_a_fragment_of_its_own_name():
    named = {getattr(callbacks, name).log_name for name in callbacks.__all__}
    assert {path.stem for path in ROOT.glob("callbacks/*.yaml")} == named - {"custom_network"}


@pytest.mark.parametrize("entry", [e for e in ENTRIES if e.fragment], ids=lambda e: e.fragment)
def test_a_fragment_and_the_table_state_the_classes_defaults(entry, capsys):
    text = (ROOT / f"callbacks/{entry.fragment}.yaml").read_text()
    comment = " ".join(line[2:] for line in text.splitlines() if line.startswith("# "))
    assert comment == f"{entry.summary} {entry.notes.get('Source', '')}".strip()

    signature = inspect.signature(getattr(callbacks, entry.name))
    defaults = {name: parameter.default for name, parameter in signature.parameters.items()}
    assert (entry.defaults or {"targets": "all"}) == defaults
    [stated] = yaml.safe_load(text)["trainer"]["callbacks+"]
    assert set(stated["init_args"]) == set(defaults) - {"at"}
    listed = printed_config(capsys, *QUICKSTART, "--config", f"callbacks/{entry.fragment}.yaml")
    assert listed == printed_config(capsys, *QUICKSTART, "--trainer.callbacks+", entry.name)
