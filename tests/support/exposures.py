def add_exposures(database, key, count, padding=""):
    """Straight into the table, which is quick, and leaves the counters of health alone."""
    with database.write() as connection:
        run = connection.exec_driver_sql
        last = run("SELECT last FROM exposure_sequence").scalar() or 0
        run(
            f"""WITH RECURSIVE numbers(n) AS (
                SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count}
            ) INSERT INTO first_exposures
                (sequence, experiment, phase, group_key, unit_id, user_id, time, config_version)
            SELECT {last} + n, '{key}', 1, 'control', n || '{padding}', n || '{padding}', n, 0
            FROM numbers"""
        )
        run("DELETE FROM exposure_sequence")
        run(f"INSERT INTO exposure_sequence VALUES (1, {last + count})")


def answer_decision(worker, key, user_id, now, attributes=None):
    """Decides and spools, as `/v1/assign` does."""
    experiment = worker.config.current.snapshot.experiment(key)
    decision = experiment.decide(user_id, attributes or {}, now)
    worker.exposures.record(experiment.definition, decision, user_id, attributes or {}, now)
    return decision
