"""Taking every method's search forward, as far as the runs on disk allow."""

from collections.abc import Sequence

from plasticine.analysis.aggregates import Sample
from plasticine.analysis.digest import digest_run
from plasticine.analysis.manifest import Trial, seed_folder
from plasticine.analysis.results import Result
from plasticine.analysis.scoring import Scoring
from plasticine.run.folder import RunFolder
from plasticine.study.checks import check
from plasticine.study.experiments import Experiment, Shelf
from plasticine.study.spec import Study
from plasticine.study.tuning import Search


class Trials:
    """A run that diverged condemns its trial. One that was killed, or met a full disk, does not.

    Attributes:
        refusals: Why each trial that could not start did not, by its title.
    """

    def __init__(
        self,
        searches: Sequence[Search],
        study: Study,
        seeds: Sequence[int],
        shelf: Shelf,
        scoring: Scoring,
    ) -> None:
        self._study, self._seeds, self._shelf, self._scoring = study, seeds, shelf, scoring
        self._open: dict[Search, list[tuple[Trial, list[Experiment]]]] = {s: [] for s in searches}
        self.refusals: dict[str, str] = {}

    def advance(self) -> tuple[list[Search], list[Experiment]]:
        """The searches that have just spent their budget, and what the others need to have run."""
        complete = []
        while ready := [search for search in self._open if self._is_settled(search)]:
            asked = []
            for search in ready:
                for trial, experiments in self._open[search]:
                    self._score(trial, experiments)
                    search.tell(trial)
                self._open[search] = []
                if trials := search.ask():
                    asked += [(search, trial) for trial in trials]
                else:
                    complete.append(search)
                    del self._open[search]
            self._prepare(asked)
        return complete, [e for own in self._open.values() for _, some in own for e in some]

    def give_up_unsettled(self) -> list[Search]:
        """After their runs were made. Going on without them would depend on the mishap."""
        halted = [search for search in self._open if not self._is_settled(search)]
        for search in halted:
            del self._open[search]
        return halted

    def _is_settled(self, search: Search) -> bool:
        runs = (run for _, own in self._open[search] for each in own for run in self._runs(each))
        return all(run.finished or run.diverged for run in runs)

    def _runs(self, experiment: Experiment) -> list[RunFolder]:
        return [RunFolder(seed_folder(experiment.folder, seed)) for seed in self._seeds]

    def _prepare(self, asked: Sequence[tuple[Search, Trial]]) -> None:
        setups = [
            search.method.setups(self._study, trial.values, f"trial {trial.number}")
            for search, trial in asked
        ]
        store, all_setups = self._shelf, [each for own in setups for each in own]
        found = iter(check(all_setups, store.path, self._seeds, store.defaults_version))
        for (search, trial), own in zip(asked, setups, strict=True):
            experiments = []
            for setup, checked in zip(own, found, strict=False):
                if isinstance(checked, str):
                    trial.problem = self.refusals[setup.title] = f"refused: {checked}"
                else:
                    experiments.append(self._shelf.place(setup, checked))
            self._open[search].append((trial, [] if trial.problem else experiments))

    def _score(self, trial: Trial, experiments: Sequence[Experiment]) -> None:
        """The IQM that a report would give it, unless a run has no score."""
        strata = []
        for each in experiments:
            digests = (digest_run(run, each.settings, self._scoring) for run in self._runs(each))
            results = list(map(Result.of, digests))
            trial.problem = trial.problem or next((r.absence for r in results if r.absence), None)
            strata.append([result.scores for result in results])
        if not trial.problem:
            trial.score = float(Sample(strata).iqm().value)
