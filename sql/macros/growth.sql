CREATE MACRO growth(table_id := NULL, $source_parameters) AS TABLE
WITH events AS (
    SELECT
        record_count::HUGEINT AS records,
        file_size_bytes::HUGEINT AS bytes,
        unnest([{snapshot_id: begin_snapshot, sign: 1}, {snapshot_id: end_snapshot, sign: -1}]) AS event
    FROM rocklake_table('ducklake_data_file', table_id := table_id, $source)
    WHERE end_snapshot IS NULL OR end_snapshot > begin_snapshot
),
-- Summed over the files' own snapshots, some of which may have been excised.
totals AS (
    SELECT
        event.snapshot_id,
        sum(sum(event.sign)) OVER so_far AS data_files,
        sum(sum(event.sign * records)) OVER so_far AS records,
        sum(sum(event.sign * bytes)) OVER so_far AS bytes
    FROM events
    WHERE event.snapshot_id IS NOT NULL
    GROUP BY event.snapshot_id
    WINDOW so_far AS (ORDER BY event.snapshot_id)
)
SELECT
    snapshot_id,
    snapshot_time,
    coalesce(data_files, 0)::BIGINT AS data_files,
    try_cast(coalesce(records, 0) AS BIGINT) AS record_count,
    try_cast(coalesce(bytes, 0) AS BIGINT) AS data_bytes
FROM rocklake_table('ducklake_snapshot', $source)
ASOF LEFT JOIN totals USING (snapshot_id)
ORDER BY snapshot_id;

COMMENT ON MACRO TABLE growth IS 'Gives the live data files, their records and their bytes at every snapshot.';
