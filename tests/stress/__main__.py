"""The stress run: `python -m tests.stress`, from the repository's root. See docs/limits.md."""

import re
import sys

import click

from . import jobs, limits, problems


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(["problems", "limits"]))
@click.option("--seeds", nargs=2, default=(0, 10_000), help="The first seed, and the end.")
@click.option("--seed", multiple=True, type=int, help="Run only the problem with this seed.")
@click.option("--only", default="", help="Run only the families or trials whose names match this.")
def main(parts, seeds, seed, only):
    parts = parts or (["problems"] if seed else ["problems", "limits"])
    sys.stdout.reconfigure(line_buffering=True)
    jobs.warm_up()
    faults = 0
    if "problems" in parts:
        faults += problems.run(
            [each for each in seed or range(*seeds) if re.search(only, problems.family_of(each))]
        )
    if "limits" in parts:
        faults += limits.run(only)
    sys.exit(f"{faults} faults" if faults else 0)


if __name__ == "__main__":
    main()
