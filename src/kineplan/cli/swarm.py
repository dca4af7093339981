"""`kineplan swarm`."""

from typing import Annotated

import typer

from kineplan.cli.options import OUT, Out, Scheduler, Seed, Threads

app = typer.Typer(no_args_is_help=True, help="Steer a noisy team to its targets.")

_PROBLEMS = "A TOML file, or firemen, delayed-choice, holiday-resort, double-slit, drones or fly-past."
_METHODS = "auto, exact, junction-tree, head-counts, mean-field or belief-propagation."


@app.command()
def run(
    problem: Annotated[str, typer.Argument(metavar="PROBLEM", help=_PROBLEMS)],
    episodes: Annotated[int, typer.Option(min=1, help="Closed-loop episodes to run.")] = 100,
    steps: Annotated[int | None, typer.Option(min=1, help="Control steps.  [default: the problem's]")] = None,
    inference: Annotated[str, typer.Option(metavar="METHOD", help=_METHODS)] = "auto",
    animation: Annotated[bool, typer.Option(help="In 2 or 3 dimensions, write animation.gif.")] = True,
    out: Out = OUT,
    seed: Seed = 0,
    threads: Threads = None,
    scheduler: Scheduler = None,
) -> None:
    """Run episodes under optimal control. Writes trajectories.csv, summary.json and figure.png."""
    from kineplan import swarm
    from kineplan.outputs import refuse_overwrite
    from kineplan.parallel import cluster_or_local
    from kineplan.swarm.episodes import check_episodes

    team = swarm.load_problem(problem, steps=steps)
    check_episodes(team, episodes)
    controller = swarm.Controller(team, inference=inference)

    from kineplan.report.swarm import OUTPUTS, write_results

    refuse_overwrite(out, OUTPUTS, [problem])
    with cluster_or_local(scheduler) as executor:
        result = swarm.simulate(controller, episodes=episodes, seed=seed, threads=threads, executor=executor)
    write_results(result, out, animate=animation, inputs=[problem])
    print(f"{result}\nResults are in {out}")
