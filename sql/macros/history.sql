CREATE MACRO history(name, $source_parameters) AS TABLE
WITH versions AS MATERIALIZED (
    SELECT
        *,
        lag(table_name) OVER by_age AS name_before,
        lead(table_name) OVER by_age AS name_after
    FROM rocklake_table('ducklake_table', tables := [name], $source)
    WINDOW by_age AS (PARTITION BY table_id ORDER BY begin_snapshot)
),
commits AS MATERIALIZED (FROM rocklake_table('ducklake_snapshot_changes', $source)),
listed AS (
    -- Quoted names go first, since one could hold a comma and something that looks like a change.
    SELECT snapshot_id, unnest(string_split(regexp_replace(changes_made, '"[^"]*"', '', 'g'), ',')) AS entry
    FROM commits
),
stated AS (
    SELECT
        snapshot_id,
        CASE split_part(entry, ':', 1)
            WHEN 'inserted_into_table' THEN 'insert'
            WHEN 'inlined_insert' THEN 'insert'
            WHEN 'deleted_from_table' THEN 'delete'
            WHEN 'inlined_delete' THEN 'delete'
            WHEN 'altered_table' THEN 'alter'
            WHEN 'dropped_table' THEN 'drop'
            WHEN 'flushed_inlined' THEN 'flush'
            WHEN 'inline_flush' THEN 'flush'
            WHEN 'compacted_table' THEN 'compact'
            WHEN 'merge_adjacent' THEN 'compact'
            WHEN 'rewrite_delete' THEN 'compact'
        END AS change
    FROM listed
    WHERE try_cast(split_part(entry, ':', 2) AS BIGINT) IN (SELECT table_id FROM versions)
    UNION
    SELECT begin_snapshot, CASE WHEN name_before IS NULL THEN 'create' WHEN name_before <> table_name THEN 'rename' END
    FROM versions
    UNION
    SELECT end_snapshot, 'drop' FROM versions WHERE name_after IS NULL
),
-- A repair's snapshot may state no changes, and then it shows only in the rows that begin or end there.
touched AS (
    SELECT unnest([begin_snapshot, end_snapshot]) AS snapshot_id
    FROM (
        SELECT begin_snapshot, end_snapshot FROM versions
        UNION SELECT begin_snapshot, end_snapshot FROM rocklake_table('ducklake_column', tables := [name], $source)
        UNION SELECT begin_snapshot, end_snapshot FROM rocklake_table('ducklake_data_file', tables := [name], $source)
        UNION SELECT begin_snapshot, end_snapshot FROM rocklake_table('ducklake_delete_file', tables := [name], $source)
    )
),
changed AS (
    SELECT snapshot_id, string_agg(change, ', ' ORDER BY change) AS changes
    FROM (FROM stated WHERE change IS NOT NULL UNION SELECT snapshot_id, NULL FROM touched)
    GROUP BY snapshot_id
)
SELECT
    snapshot_id,
    make_timestamp(epoch_us(snapshot_time) // 1000000 * 1000000) AS time_utc,
    if(commits.author = 'rocklake_doctor', 'repair', coalesce(changes, 'not stated')) AS changes,
    commits.author
FROM changed
JOIN rocklake_table('ducklake_snapshot', $source) USING (snapshot_id)
LEFT JOIN commits USING (snapshot_id)
ORDER BY snapshot_id;

COMMENT ON MACRO TABLE history IS 'Lists the commits that changed one table, with their time, kind and author.';
