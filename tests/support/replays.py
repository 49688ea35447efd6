"""`assign replay`, on what a store in this process exports."""

import json

from assign.services.ingest.exposure_exports import ExportRange, export_experiment
from tests.support.tables import put, run


def exported(store, key, format="jsonl", **wanted):
    chunks = export_experiment(store.worker, key, ExportRange(**wanted)).chunks(format)
    data = b"".join(chunk if isinstance(chunk, bytes) else chunk.encode() for chunk in chunks)
    return put(store.settings.data_dir.parent / f"exposures.{format}", data)


def replay(store, manifest, events, format="jsonl", *, exposures=None, fails=False):
    folder = store.settings.data_dir.parent
    saved = put(folder / "manifest.json", manifest.model_dump_json())
    log = put(folder / "log.jsonl", "".join(json.dumps(event) + "\n" for event in events))
    exposures = exposures or exported(store, manifest.experiment, format)
    return run("replay", saved, log, "--exposures", exposures, fails=fails)
