"""The soak test's command line."""

import signal
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack

import click

from tools.soak.scenario import draw
from tools.soak.verdict import run_trial


@click.command()
@click.option("--first", "first_seed", default=0, show_default=True, help="The first seed.")
@click.option("--runs", type=click.IntRange(1), default=1000, show_default=True)
@click.option("--processes", type=click.IntRange(1), help="By default, one for each core.")
@click.option("--story", "tells_story", is_flag=True, help="Show what befell each run, and its console.")
def main(first_seed: int, runs: int, processes: int | None, tells_story: bool) -> None:
    """Print a job for each seed, through mishaps and an owner's acts. Exits with 1 if one went wrong."""
    scenarios = [draw(seed) for seed in range(first_seed, first_seed + runs)]
    outcomes: Counter[str] = Counter()
    wrong = 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # or workers, whose prints catch it, live on
    with ExitStack() as stack:
        pool = ProcessPoolExecutor(processes)
        stack.callback(pool.shutdown, cancel_futures=True)
        for scenario, verdict in zip(scenarios, pool.map(run_trial, scenarios), strict=True):
            outcomes[verdict.outcome] += 1
            wrong += bool(verdict.problems)
            if outcomes.total() % 100 == 0:
                click.echo(f"{outcomes.total()} of {runs}", err=True)
            if verdict.problems or tells_story:
                story = verdict.story if tells_story else []
                click.echo("\n  ".join([str(scenario), *story, *verdict.problems]))
    click.echo(
        f"{runs} runs: " + ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
    )
    click.echo(f"{wrong} went wrong.")
    sys.exit(int(wrong > 0))


if __name__ == "__main__":
    main()
