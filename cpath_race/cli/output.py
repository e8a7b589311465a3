"""Plain tables and exit statuses."""

from collections.abc import Iterable, Mapping, Sequence

import typer

from cpath_race.errors import SlideError, counted, listing


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def exit_if_failed(failed: Mapping[str, str]) -> None:
    if failed:
        typer.echo(f"{counted(len(failed), 'slide')} failed: {listing(failed)}.", err=True)
        raise typer.Exit(SlideError.exit_status)
