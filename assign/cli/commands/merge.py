import click

from assign.cli.sample_output import check_outputs, deliver, delivers_sample, note
from assign.files.sampling import load_sample, merge_samples
from assign.files.write.output import check_not_an_input


@click.command()
@click.argument("states", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False))
@delivers_sample
def command(
    states: tuple[str, ...], in_order: bool, output: str | None, save_state: str | None
) -> None:
    """Combine saved samples into one, as fair as a sample of all their inputs.

    STATES come from `assign sample --save-state`. Keyed samples must share one seed, and samples
    by position must each have their own.
    """
    # A running total may be saved over the state that it grew from.
    check_outputs(output, save_state, ())
    check_not_an_input(output, states)
    sample = merge_samples([load_sample(state) for state in states])
    note(f"seed: {sample.seed}")
    deliver(sample, output, save_state, shuffle=not in_order)
