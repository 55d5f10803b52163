"""One method's search for its settings, through Optuna.

Nothing is stored but the runs. The sampler is seeded, so a sweep that is started again asks for the
same trials, finds their runs finished, and arrives where it was.
"""

import math
from itertools import product
from typing import Any

import numpy as np
import optuna

from plasticine.analysis.manifest import Trial
from plasticine.errors import require
from plasticine.study.plan import Method
from plasticine.study.space import Span, combinations
from plasticine.study.spec import Tuning

RANDOM_TRIALS = 5
"""Before TPE takes over. Methods with the same space all draw the same ones."""

MOST_REPEATS = 1000


class Search:
    def __init__(self, method: Method, tuning: Tuning) -> None:
        self.method, self._tuning = method, tuning
        require(
            method.space, f"{method.name} has nothing to tune. Give it a space, or set tune.space."
        )
        require(
            tuning.trials <= combinations(method.space),
            f"tune.trials is {tuning.trials}, but {method.name} has only "
            f"{combinations(method.space)} different settings to try, so budgets would be unequal",
        )
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=0)
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        self._open: dict[int, optuna.Trial] = {}
        self.trials: list[Trial] = []
        # Where the budget covers them all, there is nothing to learn between trials.
        self._is_exhaustive = tuning.trials == combinations(method.space)
        if self._is_exhaustive:
            choices = [_choices(each) for each in method.space.values()]
            for point in product(*choices):
                self._study.enqueue_trial(dict(zip(method.space, point, strict=True)))

    def ask(self) -> list[Trial]:
        """The next trials that can run together; none once the budget is spent."""
        first = (
            self._tuning.trials if self._is_exhaustive else max(RANDOM_TRIALS, self._tuning.at_once)
        )
        wanted = self._tuning.at_once if self.trials else first
        return [
            self._new_trial() for _ in range(min(wanted, self._tuning.trials - len(self.trials)))
        ]

    def tell(self, trial: Trial) -> None:
        """A trial that failed counts as the worst, so that the search moves away from it."""
        score = -math.inf if trial.score is None else trial.score
        self._study.tell(self._open.pop(trial.number), score)

    def choose(self) -> Trial | None:
        """The best, and of equals the first."""
        scores = {trial.number: trial.score for trial in self.trials if trial.score is not None}
        if not scores:
            return None
        best = self.trials[max(scores, key=scores.__getitem__)]
        best.chosen = True
        return best

    def _new_trial(self) -> Trial:
        """A repeat of an earlier trial is not charged to the budget. A random one replaces it."""
        rng = np.random.default_rng(len(self.trials))
        for _ in range(MOST_REPEATS):
            asked = self._study.ask()
            values = {key: _suggest(asked, key, each) for key, each in self.method.space.items()}
            if all(values != earlier.values for earlier in self.trials):
                break
            self._study.tell(asked, state=optuna.trial.TrialState.FAIL)
            self._study.enqueue_trial(
                {k: _draw(each, rng) for k, each in self.method.space.items()}
            )
        self._open[len(self.trials)] = asked
        self.trials.append(Trial(self.method.name, len(self.trials), values))
        return self.trials[-1]


def _choices(values: Span | list[Any]) -> range:
    """As Optuna sees them. It takes only plain values, so listed ones go by their index."""
    if isinstance(values, list):
        return range(len(values))
    return range(int(values.low), int(values.high) + 1)


def _draw(values: Span | list[Any], rng: np.random.Generator) -> float:
    if isinstance(values, Span) and not values.is_whole:
        return float(rng.uniform(values.low, values.high))
    choices = _choices(values)
    return choices[rng.integers(len(choices))]


def _suggest(trial: optuna.Trial, key: str, values: Span | list[Any]) -> Any:
    if isinstance(values, list):
        return values[trial.suggest_categorical(key, list(_choices(values)))]
    if values.is_whole:
        return trial.suggest_int(key, int(values.low), int(values.high), log=values.log)
    value = trial.suggest_float(key, values.low, values.high, log=values.log)
    # Short enough to print in a paper: three digits of the value, or of the span if that is less.
    digits = 2 - math.floor(math.log10(min(abs(value) or 1, values.high - values.low)))
    return min(max(round(value, digits), values.low), values.high)
