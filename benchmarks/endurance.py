"""Whether memory and time per step stay flat: over a long run, and over 200 task switches."""

import argparse
import subprocess
import sys
import tempfile
import time

import psutil

import plasticine
from plasticine.core import Agent, Method

QUICKSTART = "-c experiments/quickstart.yaml"
SWITCHING = "--data.steps_per_task 64 --model.hidden [32] --model.batch_size 16"
PPO = f"--model PPO {SWITCHING} --model.rollout_steps 32 --model.epochs 1"
PIXELS = f"{PPO} --model.normalize_observations false --model.conv_net nature"
PIXELS += " --model.conv_channels [4,4,4]"
MEASURED = "-c callbacks/metrics.yaml --PlasticityMetrics.samples 16 -c callbacks/evaluation.yaml"
MEASURED += " --Evaluation.episodes 1 --Evaluation.max_steps 8"
CASES = {
    "long": f"{QUICKSTART} --data.rounds 60 -c callbacks/trac.yaml -c callbacks/metrics.yaml",
    "gym": f"{QUICKSTART} --data.rounds 200 --data.steps_per_task 512 {MEASURED}",
    "dmc": f"--model TD3 {SWITCHING} --model.warmup_steps 16 --model.buffer_size 256 {MEASURED} "
    "--data.tasks [dmc/walker-walk] --data.rounds 200 --data.redraw [Friction]",
    "metaworld": f"{PPO} --data.tasks [metaworld/reach,metaworld/push] --data.rounds 100",
    "ale": f"{PIXELS} --data.tasks [ale/Pong,ale/Qbert] --data.rounds 100",
    "procgen": f"{PIXELS} --data.tasks [procgen/bigfish,procgen/maze] --data.rounds 100 {MEASURED}",
}


class Vitals(Method):
    def on_task_start(self, agent: Agent) -> None:
        agent.log("time/megabytes", psutil.Process().memory_info().rss / 1e6)
        # Not the wall clock, which other work on the machine would move.
        agent.log("time/cpu_seconds", time.process_time())


def measure(name: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        own = ["--trainer.callbacks+", "benchmarks.endurance.Vitals", "--run_dir", folder]
        command = [sys.executable, "-m", "plasticine", "fit", *CASES[name].split(), *own]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        logged = plasticine.load(folder).metrics.pivot_table("value", "step", "name")
    memory, seconds = logged["time/megabytes"].dropna(), logged["time/cpu_seconds"].dropna().diff()
    fifth = len(memory) // 5
    ratio = seconds.iloc[-fifth:].median() / seconds.iloc[fifth : 2 * fifth].median()
    sizes = f"{memory.iloc[fifth]:.0f} | {memory.iloc[-1]:.0f}"
    return f"| {name} | {len(memory)} | {sizes} | {ratio:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.endurance", description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; by default all")
    names = parser.parse_args().cases or list(CASES)
    if unknown := set(names) - set(CASES):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    print("| Run | Tasks | MB after a fifth | MB at the end | Time, last fifth ÷ second |")
    print("|---" * 5 + "|")
    for name in names:
        print(measure(name), flush=True)


if __name__ == "__main__":
    main()
