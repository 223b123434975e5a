CREATE MACRO snapshots($source_parameters) AS TABLE
WITH file_changes AS (
    SELECT
        event.snapshot_id,
        count(*) FILTER (event.sign > 0) AS files_added,
        count(*) FILTER (event.sign < 0) AS files_removed,
        sum(event.sign * record_count::HUGEINT) AS net_records,
        sum(event.sign * file_size_bytes::HUGEINT) AS net_bytes
    FROM (
        SELECT
            record_count,
            file_size_bytes,
            unnest([{snapshot_id: begin_snapshot, sign: 1}, {snapshot_id: end_snapshot, sign: -1}]) AS event
        FROM rocklake_table('ducklake_data_file', $source)
    )
    GROUP BY ALL
)
SELECT
    snapshot_id,
    snapshot_time,
    schema_version,
    snapshot_id >= coalesce(inspected.retention.retain_from, 0) AS retained,
    author,
    commit_message,
    commit_extra_info,
    changes_made,
    coalesce(files_added, 0) AS files_added,
    coalesce(files_removed, 0) AS files_removed,
    try_cast(coalesce(net_records, 0) AS BIGINT) AS net_records,
    try_cast(coalesce(net_bytes, 0) AS BIGINT) AS net_bytes
FROM rocklake_table('ducklake_snapshot', $source)
LEFT JOIN rocklake_table('ducklake_snapshot_changes', $source) AS changes USING (snapshot_id)
LEFT JOIN file_changes USING (snapshot_id)
CROSS JOIN (SELECT retention FROM rocklake_inspect(skip_counts := true, $source)) AS inspected
ORDER BY snapshot_id;

COMMENT ON MACRO TABLE snapshots IS 'Lists every snapshot with its author, its changes and the files it added or removed.';
