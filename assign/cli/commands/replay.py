from collections.abc import Iterator
from pathlib import Path

import click

from assign.audit.events.manifest import Manifest, read_manifest
from assign.audit.events.replay import Difference, Kind
from assign.cli.file_jobs import input_files, reads_files, showing_progress
from assign.files.executors import Workers
from assign.files.options import ReadOptions
from assign.files.replay import Replay, replay_files

MAX_MANIFEST_BYTES = 256 << 20

_MEANINGS: dict[Kind, str] = {
    "missing": "is in the draw but not in the log",
    "unsampled": "is in the draw, but the log's sample of this group does not have it",
    "omitted": "is in the log's sample but not in the draw",
    "changed": "has other content in the log than in the draw",
    "order": "the draw's events are not in rank order",
    "threshold": "the first event left out differs, so the probabilities do",
}


@click.command()
@click.argument(
    "manifest_file",
    metavar="MANIFEST",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
)
@input_files
@click.option(
    "--exposures",
    "exposure_files",
    metavar="FILE",
    multiple=True,
    type=click.Path(exists=True),
    help="The exposure export, for events that name no experiment. May be given more than once.",
)
@reads_files
def command(
    manifest_file: Path,
    files: tuple[str, ...],
    exposure_files: tuple[str, ...],
    options: ReadOptions,
    workers: Workers,
) -> None:
    """Redo a draw from the raw log, and confirm it or name the events that differ.

    The log is JSON Lines of events or of request bodies, or a CSV, TSV or Parquet table with a
    column for each field of an event. Exits 0 only if the sample is reproduced.
    """
    if manifest_file.stat().st_size > MAX_MANIFEST_BYTES:
        raise click.UsageError(
            f"{manifest_file} is too large for a manifest; the log comes second."
        )
    manifest, is_intact = read_manifest(manifest_file.read_bytes())
    replay = replay_files(
        manifest,
        files,
        exposures=exposure_files,
        options=options,
        workers=workers,
        progress=lambda: showing_progress("replay"),
    )
    differences = replay.redraw.differences(manifest)
    for note in _notes(manifest, replay, differences):
        click.echo(note, err=True)
    if replay.redraw.unaddressed and not replay.exposures:
        click.echo(
            f"{replay.redraw.unaddressed:,} events name no experiment, and were left out, as no "
            f"exposure to {manifest.experiment!r} was read: give "
            f"--exposures the export of {_export(manifest)}",
            err=True,
        )
    for group, kind, event_id in differences:
        event = "" if event_id is None else f"event {event_id!r} "
        click.echo(f"group {group!r}: {event}{_MEANINGS[kind]}")
    if not is_intact:
        click.echo("the manifest does not match its checksum: it was edited after the freeze")
    draw = f"draw {manifest.id!r} of {manifest.experiment!r}"
    if differences or not is_intact:
        raise click.ClickException(f"{draw} is not reproduced")
    events = sum(len(group.event_ids) for group in manifest.groups.values())
    erased = f" ({manifest.erased:,} erased)" if manifest.erased else ""
    click.echo(f"confirmed: {draw}, {events:,} events{erased}, checksum {manifest.checksum}")


def _export(manifest: Manifest) -> str:
    return f"/v1/experiments/{manifest.experiment}/exposures?until={manifest.exposures_cursor}"


def _notes(manifest: Manifest, replay: Replay, differences: list[Difference]) -> Iterator[str]:
    yield f"seed: {manifest.seed}"
    yield from replay.notes
    yield f"read {replay.records:,} records"
    if strange := sorted(replay.exposures.keys() - manifest.timeline().groups):
        yield f"some exposures have a group that the manifest lacks, such as {strange[0]!r}"
    for field, count in replay.rejected.items():
        yield f"skipped {count:,} that the service rejects, such as {replay.first_rejected[field]}"
    if replay.after_freeze:
        yield f"skipped {replay.after_freeze:,} that had not arrived at the freeze"
    if later := replay.redraw.skipped["later"]:
        yield f"skipped {later:,} dated after the newest that the experiment had at the freeze"
    if refused := replay.redraw.skipped["refused"]:
        yield f"skipped {refused:,} that the manifest lists as refused when they were sent"
    if manifest.erased_users:
        units = "users" if manifest.sampler.kind == "users" else "events"
        yield (
            f"erased on request: {manifest.erased:,} of the draw's {units}. They cannot be "
            "checked and were not replaced, so the log is compared up to the manifest's thresholds"
        )
        yield f"skipped {replay.redraw.skipped['erased']:,} that belong to erased users"
    for key, group in manifest.groups.items():
        found = replay.redraw.group(key).received
        if found != group.received and not group.has_repeats:
            why = "it may be incomplete" if found < group.received else "repeats count here"
            if manifest.erased_users and found < group.received:
                why = "the service's count includes erased users"
            yield (
                f"group {key!r}: the service counted {group.received:,} events and the log has "
                f"{found:,}; {why}"
            )
    kinds = {difference.kind for difference in differences}
    if "missing" in kinds:
        yield "if users were erased from the log since this manifest was saved, download it again"
    if kinds and replay.exposures_after_freeze:
        yield (
            f"skipped {replay.exposures_after_freeze:,} exposures that were stored after the "
            f"freeze. They may have replaced earlier ones, which are in {_export(manifest)}"
        )
    if "omitted" in kinds and "missing" not in kinds:
        yield (
            f"if the log has late events that arrived after {manifest.frozen_at}, cut it there or "
            "give each record a `received_at` time"
        )
