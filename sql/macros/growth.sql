CREATE MACRO growth(table_id := NULL, $source_parameters) AS TABLE
WITH lifetimes AS MATERIALIZED (
    SELECT begin_snapshot, end_snapshot, count(*) AS files, sum(record_count) AS records, sum(file_size_bytes) AS bytes
    FROM rocklake_table('ducklake_data_file', table_id := table_id, $source)
    WHERE end_snapshot IS NULL OR end_snapshot > begin_snapshot
    GROUP BY ALL
),
-- The files' own snapshots may have been excised. This is no ASOF JOIN, since DuckDB would expect few rows and loop.
events AS (
    SELECT snapshot_id, snapshot_time, true AS is_snapshot, 0 AS files, 0 AS records, 0 AS bytes
    FROM rocklake_table('ducklake_snapshot', $source)
    UNION ALL
    SELECT begin_snapshot, NULL, false, files, records, bytes FROM lifetimes WHERE begin_snapshot IS NOT NULL
    UNION ALL
    SELECT end_snapshot, NULL, false, -files, -records, -bytes FROM lifetimes WHERE end_snapshot IS NOT NULL
)
SELECT
    snapshot_id,
    snapshot_time,
    (sum(files) OVER so_far)::BIGINT AS data_files,
    try_cast(sum(records) OVER so_far AS BIGINT) AS record_count,
    try_cast(sum(bytes) OVER so_far AS BIGINT) AS data_bytes
FROM events
WINDOW so_far AS (ORDER BY snapshot_id NULLS FIRST, is_snapshot ROWS UNBOUNDED PRECEDING)
QUALIFY is_snapshot
ORDER BY snapshot_id;

COMMENT ON MACRO TABLE growth IS 'Gives the live data files, their records and their bytes at every snapshot.';
