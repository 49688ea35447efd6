from collections import Counter

from assign.store.ingest import exposures
from assign.store.ingest.exposures import NewRow


def test_a_sample_of_units_takes_its_share_of_batches_of_any_size(database):
    """One large batch, as a loaded file makes, comes just before many small ones."""
    sizes = [3_200] + [64] * 25
    with database.write() as connection:
        for batch, size in enumerate(sizes):
            for key, phase in ("checkout", 2), ("checkout", 1), ("other", 2):
                units = [f"{key}/{phase}/{batch}/{n}" for n in range(size)]
                rows = [NewRow(key, phase, "control", id, id, 0, None, None) for id in units]
                exposures.add(connection, rows)
    for one_in, step in (1, 1), (16, 16), (63, 32), (70, 64):
        with database.read() as connection:
            sample = exposures.some_units(connection, "checkout", 2, one_in)
        assert Counter(id.rpartition("/")[0] for id in sample) == {
            f"checkout/2/{batch}": size // step for batch, size in enumerate(sizes)
        }
