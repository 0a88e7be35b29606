import click

from streamfit.cli import options as o


@click.command("merge", epilog=o.examples("streamfit merge january.state february.state -o year.state"))
@click.argument("states", metavar="STATE...", nargs=-1, required=True)
@click.option(
    "-o", "--output", metavar="STATE", required=True, help="Where to save; it may be one of the inputs."
)
def command(states: tuple[str, ...], output: str) -> None:
    """Join saved states into the state of all their rows."""
    from streamfit.commands.merge import merge_states

    merge_states(states, output)
    click.echo(
        f"Merged {len(states)} state{'s' * (len(states) > 1)}. `streamfit show` reports the fit.", err=True
    )
