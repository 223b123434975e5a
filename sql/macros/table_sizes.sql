-- A row that does not decode is passed over, so that monitoring goes on and can report it as a finding.
CREATE MACRO table_sizes(small_file_bytes := 1048576, $source_parameters, ignore_damage := false, tables := NULL) AS TABLE
WITH live_files AS MATERIALIZED (
    SELECT table_id, data_file_id, record_count, file_size_bytes
    FROM rocklake_table('ducklake_data_file', ignore_errors := true, ignore_damage := ignore_damage, $source)
    WHERE end_snapshot IS NULL
),
data AS (
    SELECT
        table_id,
        count(*) AS data_files,
        count(*) FILTER (file_size_bytes < coalesce(small_file_bytes, 1048576)) AS small_files,
        sum(record_count) AS records,
        sum(file_size_bytes) AS bytes
    FROM live_files
    GROUP BY table_id
),
deletes AS (
    SELECT table_id, count(*) AS delete_files, sum(delete_count) AS deleted
    FROM rocklake_table('ducklake_delete_file', ignore_errors := true, ignore_damage := ignore_damage, $source)
    SEMI JOIN live_files USING (table_id, data_file_id)
    WHERE end_snapshot IS NULL
    GROUP BY table_id
),
inlined AS (
    SELECT table_id, count(*) AS inlined_rows
    FROM rocklake_table('inlined_insert', ignore_errors := true, ignore_damage := ignore_damage, $source)
    WHERE end_snapshot IS NULL
    GROUP BY table_id
),
inlined_deletes AS (
    SELECT table_id, count(*) AS inlined_deleted
    FROM rocklake_table('inlined_delete', ignore_errors := true, ignore_damage := ignore_damage, $source)
    SEMI JOIN live_files USING (table_id, data_file_id)
    GROUP BY table_id
)
SELECT
    schema_name,
    table_name,
    table_id,
    try_cast(
        coalesce(records, 0) + coalesce(inlined_rows, 0) - coalesce(deleted, 0) - coalesce(inlined_deleted, 0) AS BIGINT
    ) AS row_count,
    try_cast(coalesce(bytes, 0) AS BIGINT) AS data_bytes,
    coalesce(data_files, 0) AS data_files,
    coalesce(small_files, 0) AS small_files,
    coalesce(delete_files, 0) AS delete_files,
    coalesce(inlined_rows, 0) AS inlined_rows
FROM (
    SELECT DISTINCT ON (table_id) table_id, schema_id, table_name
    FROM rocklake_table('ducklake_table', tables := tables, ignore_errors := true, ignore_damage := ignore_damage, $source)
    WHERE end_snapshot IS NULL
    ORDER BY table_id, begin_snapshot DESC
)
LEFT JOIN (SELECT schema_id, schema_name FROM rocklake_table('ducklake_schema', ignore_errors := true, ignore_damage := ignore_damage, $source))
    USING (schema_id)
LEFT JOIN data USING (table_id)
LEFT JOIN deletes USING (table_id)
LEFT JOIN inlined USING (table_id)
LEFT JOIN inlined_deletes USING (table_id)
ORDER BY schema_name, table_name, table_id;

COMMENT ON MACRO TABLE table_sizes IS 'Gives the rows, bytes and files of each live table.';
