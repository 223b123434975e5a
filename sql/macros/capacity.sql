CREATE MACRO capacity(days := 30, $source_parameters) AS TABLE
WITH inspected AS MATERIALIZED (
    SELECT storage, storage_details, coalesce(retention.retain_from, 0) AS retain_from
    FROM rocklake_inspect(skip_counts := true, $source)
),
files AS (
    SELECT
        count(*) FILTER (end_snapshot IS NULL) AS live_files,
        sum(file_size_bytes) FILTER (end_snapshot IS NULL) AS live_bytes,
        sum(file_size_bytes) FILTER (end_snapshot > retain_from) AS history_bytes,
        sum(file_size_bytes) FILTER (end_snapshot <= retain_from) AS expired_bytes
    FROM inspected, (
        SELECT end_snapshot, file_size_bytes FROM rocklake_table('ducklake_data_file', $source)
        UNION ALL
        SELECT end_snapshot, file_size_bytes FROM rocklake_table('ducklake_delete_file', $source)
    )
),
history AS MATERIALIZED (
    SELECT snapshot_id, epoch_us(snapshot_time) / 86400e6 AS day, data_bytes FROM rocklake_doctor.growth($source)
),
-- From the last snapshot that is `days` older than the latest, or else from the first.
rates AS (
    SELECT
        nullif(greatest(max(day) - min(day), 0), 0) AS measured_days,
        (max(snapshot_id) - min(snapshot_id)) / measured_days AS snapshots_per_day,
        (arg_max(data_bytes, snapshot_id) - arg_min(data_bytes, snapshot_id)) / measured_days AS bytes_per_day
    FROM history
    WHERE snapshot_id >= (
        SELECT coalesce(max(snapshot_id), 0) FROM history WHERE day <= (SELECT max(day) FROM history) - coalesce(days, 30)
    )
)
SELECT
    storage,
    storage_details.total_bytes AS catalog_bytes,
    live_files,
    try_cast(coalesce(live_bytes, 0) AS BIGINT) AS live_bytes,
    try_cast(coalesce(history_bytes, 0) AS BIGINT) AS history_bytes,
    try_cast(coalesce(expired_bytes, 0) AS BIGINT) AS expired_bytes,
    measured_days,
    snapshots_per_day,
    bytes_per_day
FROM inspected, files, rates;

COMMENT ON MACRO TABLE capacity IS 'Gives the bytes of the catalog, of live data and of history, and how fast they grow.';
