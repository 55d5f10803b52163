import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from helpers import ROOT


def test_the_wheel_holds_every_module_and_shipped_file():
    folders = {
        "plasticine": "plasticine",
        "callbacks": "plasticine/_callbacks",
        "experiments": "plasticine/_experiments",
        "loggers": "plasticine/_loggers",
    }
    for folder in folders:
        shutil.copytree(ROOT / folder, Path("source", folder), ignore=lambda *_: ["__pycache__"])
    for name in ("pyproject.toml", "setup.cfg", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, "source")
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", "dist"]
    subprocess.run([*build, "source"], check=True, capture_output=True)

    [wheel] = Path("dist").iterdir()
    expected = {
        f"{installed}/{path.relative_to(ROOT / folder).as_posix()}"
        for folder, installed in folders.items()
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".py", ".yaml", ".typed", ".html")
    }
    assert {n for n in zipfile.ZipFile(wheel).namelist() if "dist-info" not in n} == expected
