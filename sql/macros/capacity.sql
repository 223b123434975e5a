CREATE MACRO capacity(days := 30, $source_parameters) AS TABLE
WITH inspected AS MATERIALIZED (
    SELECT storage, storage_details, coalesce(retention.retain_from, 0) AS retain_from
    FROM rocklake_inspect(skip_counts := true, $source)
),
lifetimes AS MATERIALIZED (
    SELECT true AS is_data, begin_snapshot, end_snapshot, count(*) AS files, sum(file_size_bytes) AS bytes
    FROM rocklake_table('ducklake_data_file', $source)
    GROUP BY ALL
    UNION ALL
    SELECT false, NULL, end_snapshot, count(*), sum(file_size_bytes)
    FROM rocklake_table('ducklake_delete_file', $source)
    GROUP BY end_snapshot
),
history AS MATERIALIZED (
    SELECT snapshot_id, epoch_us(snapshot_time) / 86400e6 AS day FROM rocklake_table('ducklake_snapshot', $source)
),
-- From the last snapshot that is `days` older than the latest, or else from the first.
period AS MATERIALIZED (
    SELECT
        min(snapshot_id) AS first_id,
        max(snapshot_id) AS last_id,
        nullif(greatest(max(day) - min(day), 0), 0) AS measured_days
    FROM history
    WHERE snapshot_id >= (
        SELECT coalesce(max(snapshot_id), 0) FROM history WHERE day <= (SELECT max(day) FROM history) - coalesce(days, 30)
    )
),
files AS (
    SELECT
        coalesce(sum(files) FILTER (end_snapshot IS NULL), 0)::BIGINT AS live_files,
        sum(bytes) FILTER (end_snapshot IS NULL) AS live_bytes,
        sum(bytes) FILTER (end_snapshot > retain_from) AS history_bytes,
        sum(bytes) FILTER (end_snapshot <= retain_from) AS expired_bytes,
        sum(bytes) FILTER (is_data AND begin_snapshot <= first_id AND coalesce(end_snapshot > first_id, true)) AS first_bytes,
        sum(bytes) FILTER (is_data AND begin_snapshot <= last_id AND coalesce(end_snapshot > last_id, true)) AS last_bytes
    FROM lifetimes, inspected, period
)
SELECT
    storage,
    storage_details.total_bytes AS catalog_bytes,
    live_files,
    try_cast(coalesce(live_bytes, 0) AS BIGINT) AS live_bytes,
    try_cast(coalesce(history_bytes, 0) AS BIGINT) AS history_bytes,
    try_cast(coalesce(expired_bytes, 0) AS BIGINT) AS expired_bytes,
    measured_days,
    (last_id - first_id) / measured_days AS snapshots_per_day,
    (coalesce(last_bytes, 0) - coalesce(first_bytes, 0)) / measured_days AS bytes_per_day
FROM inspected, files, period;

COMMENT ON MACRO TABLE capacity IS 'Gives the bytes of the catalog, of live data and of history, and how fast they grow.';
