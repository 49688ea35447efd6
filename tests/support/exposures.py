def add_exposures(database, key, count, padding=""):
    """Straight into the table, which is quick, and leaves the counters of health alone."""
    with database.write() as connection:
        connection.exec_driver_sql(
            f"""WITH RECURSIVE numbers(n) AS (
                SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count}
            ) INSERT INTO exposures SELECT '{key}', 1, n || '{padding}', 'control', n, 0
            FROM numbers"""
        )
