from pathlib import Path

import numpy as np
import pytest
from made_runs import make_run, summarized

from plasticine.analysis import score_files
from plasticine.errors import ConfigError

HEADER = "method,task,seed,score\n"
ROWS = [
    (method, task, seed, score)
    for method, shift in (("Ours", 0), ("Théirs", -0.5))
    for task, scores in (("a", (0.25, 1.125, 0.5)), ("b", (0.75, 0.0, 2.0)))
    for seed, score in enumerate(np.array(scores) + shift)
]
CLEAN = HEADER + "".join(",".join(map(str, row)) + "\n" for row in ROWS)
LINES = CLEAN.splitlines()


def estimates(content):
    Path("s.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return {name: each.estimates["iqm"] for name, each in summarized("s.csv")[0].items()}


def test_a_clean_file_gives_the_iqm_worked_by_hand():
    found = estimates(CLEAN)
    assert found["Ours"].value == pytest.approx((0.25 + 0.5 + 0.75 + 1.125) / 4)
    assert found["Théirs"].value == pytest.approx(found["Ours"].value - 0.5)


SAME = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "semicolons and points": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "letter case": CLEAN.replace(HEADER, "Method, TASK ,Seed,Score\n"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n \n"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title": "Results of May\nsep=,\n" + CLEAN,
    "spaces": CLEAN.replace(",", " , "),
    "quoted decimal commas": "\n".join(
        ",".join(f'"{cell.replace(".", ",")}"' for cell in line.split(",")) for line in LINES
    ),
    "minus signs": CLEAN.replace("-", "−"),
    "other columns and order": "\n".join(
        ",".join([str(n or ""), *line.split(",")[::-1], "", ""]) for n, line in enumerate(LINES)
    ),
    "shuffled rows": "\n".join([LINES[0], *LINES[:0:-1]]),
    "joined files": "\n".join([*LINES[:5], LINES[0], *LINES[5:]]),
    "seeds as floats": CLEAN.replace(",1,", ",1.0,"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_file_as_people_save_it_gives_the_same_result(content):
    assert estimates(content) == estimates(CLEAN)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        (HEADER, "a header and no scores"),
        ("method,game,seed,score\nA,a,0,1", "no column is named task"),
        ("method,task,seed,score,Score\nA,a,0,1,2", "two columns are named score"),
        (HEADER + "A,a,0,0,5", "line 2: more cells than the header's 4"),
        ("method,task,seed,score,notes\nA,a,0,0,90,", "line 2: more cells"),
        (HEADER + "\nA,a,0", "line 3: fewer cells"),
        (HEADER + "A,,0,1", "the task is empty"),
        (HEADER + "A,a,0,1\nA,a,0.0,2", "second score for a and seed 0. The first is at s.csv, li"),
        (HEADER + "TRAC,a,0,1\ntrac,a,1,2", "trac differs only in letter case from TRAC"),
        (HEADER + "A,a,0,45%", "'45%' is not a finite number"),
        (HEADER + "A,a,0,inf", "not a finite number"),
        (HEADER + "A,a,0,1e999", "not a finite number"),
        (HEADER + 'A,a,0,"1,234.5"', "thousands separators"),
        (HEADER + 'A,a,0,"1,234"\nA,a,1,7', "may mark decimals or thousands"),
        ("method;task;seed;score\nA;a;0;1.234\nA;a;1;0,5", "0,5 has a comma, but 1.234"),
        (HEADER + "A" * 400 + ",a,0,1", "at most 300 printable characters"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_cause(content, cause):
    with pytest.raises(ConfigError, match=r"s\.csv") as error:
        estimates(content)
    assert cause in str(error.value)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ROWS"])
def test_a_file_past_a_limit_is_refused(limit, monkeypatch):
    monkeypatch.setattr(score_files, limit, 11)
    with pytest.raises(ConfigError, match="over the limit of 11"):
        estimates(CLEAN)


def test_a_blank_or_absent_score_is_named():
    lines = [line for line in LINES if not line.startswith("Ours,b,2")]
    Path("s.csv").write_text("\n".join(lines).replace("1.125", "NA"))
    ours = summarized("s.csv")[0]["Ours"]
    assert ours.notes[:2] == ["seed 1 on a: missing", "seed 2 on b: missing"]
    assert (ours.label, len(ours.method.scored), len(ours.method.results)) == ("Ours †", 4, 6)


def test_a_method_that_lacks_a_task_gets_no_aggregate_unless_tasks_are_shared():
    Path("s.csv").write_text("\n".join(x for x in LINES if not x.startswith("Théirs,b")))
    found, _ = summarized("s.csv")
    assert not found["Théirs"].estimates
    assert "no aggregate without a score on b (--shared_tasks" in found["Théirs"].notes[0]
    found, notes = summarized("s.csv", shared_tasks=True)
    assert found["Ours"].estimates["mean"].value == pytest.approx((0.25 + 1.125 + 0.5) / 3)
    assert notes == ["Left out, as not every method has them: b."]


def test_an_outside_baseline_is_compared_with_runs_but_never_pooled_with_them():
    make_run("runs/0", [500])
    Path("s.csv").write_text(HEADER + "PPO,dmc/walker-walk,1,0.75\n")
    found, _ = summarized("runs", "s.csv")
    assert {name: each.estimates["iqm"].value for name, each in found.items()} == {
        "PPO": 0.5,
        "PPO (score file)": 0.75,
    }
    assert found["PPO (score file)"].estimates["improvement"].value == 1


def test_raw_returns_are_not_compared_with_normalised_scores():
    make_run("runs/0", [200], ["gym/LunarLander-v3"])
    Path("s.csv").write_text(HEADER + "Theirs,gym/LunarLander-v3,0,0.9\n")
    with pytest.raises(ConfigError, match="runs cannot be compared with a score file"):
        summarized("runs", "s.csv")


def test_an_option_for_runs_is_refused_where_there_are_none():
    Path("s.csv").write_text(CLEAN)
    with pytest.raises(ConfigError, match="score has no effect on score files"):
        summarized("s.csv", score="auc")
