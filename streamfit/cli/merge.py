import click

from streamfit.cli import options as o
from streamfit.terminal import printable


@o.command("merge", "streamfit merge january.state february.state -o year.state")
@click.argument("states", metavar="STATE...", nargs=-1, required=True)
@click.option(
    "-o", "--output", metavar="STATE", required=True, help="Where to save; it may be one of the inputs."
)
@click.option("--force", is_flag=True, help="Let the output replace a file of another kind.")
def command(states: tuple[str, ...], output: str, force: bool) -> None:
    """Join saved states into the state of all their rows. One that is in another already is left out."""
    from streamfit.commands.merge import merge_states

    for line in merge_states(states, output, force):
        click.echo(printable(line), err=True)
