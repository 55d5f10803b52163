"""Making a sweep's runs on this machine."""

import os
import signal
import time
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from plasticine.study import processes
from plasticine.study.jobs import Job, State, States, Ticks
from plasticine.study.machine import Machine
from plasticine.study.worker import run_here

TICK_SECONDS = 0.5


def run_locally(machine: Machine, states: States) -> Ticks:
    """When it is closed early, the runs in progress save and stop."""
    waiting = [job for job, state in states.items() if state is State.WAITING]
    running: dict[Job, BaseProcess] = {}
    try:
        while waiting or running:
            for job in _start_what_fits(machine, waiting, running):
                waiting.remove(job)
                states[job] = State.RUNNING
            yield
            if running:
                wait([process.sentinel for process in running.values()], TICK_SECONDS)
            else:
                time.sleep(TICK_SECONDS)
            for job, process in list(running.items()):
                if (status := process.exitcode) is not None:
                    running.pop(job).close()
                    machine.give_back(job)
                    states[job] = job.conclude(_reason(job, status))
    finally:
        for process in running.values():
            process.terminate()
        for process in running.values():
            process.join()


def _start_what_fits(
    machine: Machine, waiting: list[Job], running: dict[Job, BaseProcess]
) -> list[Job]:
    """In order, so that small runs cannot keep a large one waiting."""
    started = []
    for job in waiting:
        # A killed sweep's runs take a moment to save and leave.
        if job.folder.is_in_use:
            continue
        if (gpus := machine.take(job)) is None:
            break
        job.folder.forget_failure()
        environment = {**os.environ, "CUDA_VISIBLE_DEVICES": ",".join(gpus)}
        afresh = bool(gpus) or job.needs.ranks > 1
        process = processes.CONTEXT.Process(target=run_here, args=(job, environment, afresh))
        with processes.starting():
            process.start()
        running[job] = process
        started.append(job)
    return started


def _reason(job: Job, status: int) -> str:
    number = -status if status < 0 else status - 128
    if number not in set(signal.Signals):
        return job.last_error() if status else "it stopped before its end"
    hint = ", perhaps for lack of memory" * (number == signal.SIGKILL)
    return f"stopped by {signal.Signals(number).name}{hint}"
