"""Making one run of a sweep, in a process of its own."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping

from threadpoolctl import threadpool_limits

from plasticine.study import processes
from plasticine.study.jobs import ATTEMPT, Job

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "PJRT_NPROC")
"""For libraries that load later. The last is JAX's."""


def run_here(job: Job, environment: Mapping[str, str], afresh: bool) -> None:
    """`afresh` starts a new interpreter: CUDA may not outlive a fork, and DDP repeats a command."""
    processes.adopt(environment)
    _prepare(job)
    if not afresh:
        sys.exit(_fit(job))
    command = subprocess.Popen([sys.executable, "-m", "plasticine", "fit", *job.arguments])
    signal.signal(signal.SIGTERM, lambda *_: command.terminate())
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    status = command.wait()
    sys.exit(status if status >= 0 else 128 - status)


def run_on_slurm(job: Job) -> None:
    """SIGUSR2 warns of pre-emption or the time limit, and submitit answers it with a requeue."""
    _prepare(job)
    # As submitit has it, SIGTERM alone ends nothing: SLURM follows it with SIGUSR2 or SIGKILL.
    while (status := _fit(job)) == 128 + signal.SIGTERM:
        pass
    if status == 128 + signal.SIGUSR2:
        # Training caught it, to save first.
        signal.raise_signal(signal.SIGUSR2)
    elif status:
        if job.folder.failure is None:
            job.folder.mark_failed(job.last_error())
        sys.exit(status)


def _prepare(job: Job) -> None:
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(job.needs.threads)))
    for name, value in job.environment.items():
        os.environ.setdefault(name, value)
    job.path.mkdir(parents=True, exist_ok=True)
    with job.folder.output_path.open("ab") as output:
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
            os.dup2(output.fileno(), stream.fileno())
    print(ATTEMPT, flush=True)


def _fit(job: Job) -> int:
    from plasticine.config.fit import fit_command

    with threadpool_limits(job.needs.threads):
        status = fit_command(job.arguments)
    sys.stdout.flush()
    return status
