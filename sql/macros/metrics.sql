CREATE MACRO metrics(files := NULL, $source_parameters, $checking_parameters) AS TABLE
WITH inspected AS MATERIALIZED (FROM rocklake_inspect(ignore_damage := true, $source)),
-- Nothing is folded: a folded finding has no table.
findings AS MATERIALIZED (
    SELECT priority, table_id, affects_all_tables, coalesce(sum(occurrences) FILTER (NOT is_known), 0) AS found
    FROM rocklake_verify(ignore_damage := true, files := files, $checking, max_per_check := 9223372036854775807, $source)
    GROUP BY priority, table_id, affects_all_tables
),
of_catalog AS (
    SELECT unnest([
        ('latest_snapshot', 'The id of the latest snapshot.', latest_snapshot),
        ('last_commit_timestamp_seconds', 'When the latest snapshot was committed.', epoch_us(last_snapshot.time) // 1000000),
        ('retain_from', 'The oldest snapshot that is served.', retention.retain_from),
        ('writer_epoch', 'How often a writer has opened the catalog.', writer_epoch),
        ('writer_fenced', '1 if the last server can no longer commit.', writer_fenced::BIGINT),
        ('schemas', 'Live schemas.', counts.schemas),
        ('tables', 'Live tables.', counts.tables),
        ('data_files', 'Live data files.', counts.data_files),
        ('delete_files', 'Live delete files.', counts.delete_files),
        ('inlined_inserts', 'Live rows that are kept in the catalog.', counts.inlined_inserts),
        ('superseded_rows', 'Catalog rows that have ended.', history.superseded_rows),
        ('catalog_bytes', 'The size of the catalog on storage.', storage_details.total_bytes),
        ('wal_files', 'Files in the write-ahead log.', storage_details.wal_files)
    ]::STRUCT(name VARCHAR, help VARCHAR, value BIGINT)[], recursive := true)
    FROM inspected
),
of_run AS (
    SELECT unnest([
        ('up', '1 if the catalog could be read and a client can load the lake.', (count(*) = 0)::BIGINT),
        ('last_run_timestamp_seconds', 'When these gauges were taken.', epoch_us(now()) // 1000000)
    ]::STRUCT(name VARCHAR, help VARCHAR, value BIGINT)[], recursive := true)
    FROM findings
    WHERE affects_all_tables
),
of_priorities AS (
    SELECT
        'findings' AS name,
        'Findings of rocklake_verify.' AS help,
        coalesce(sum(found), 0)::BIGINT AS value,
        MAP {'priority': priority} AS labels
    FROM (VALUES ('P0'), ('P1'), ('P2')) AS priorities(priority)
    LEFT JOIN findings USING (priority)
    GROUP BY priority
),
of_tables AS (
    SELECT
        unnest([
            ('table_errors', 'P0 and P1 findings in the table.', coalesce(errors, 0) + lake_errors),
            ('table_rows', 'Rows in the table, by the catalog.', row_count),
            ('table_bytes', 'The size of the live data files of the table.', data_bytes),
            ('table_data_files', 'Live data files of the table.', data_files)
        ]::STRUCT(name VARCHAR, help VARCHAR, value BIGINT)[], recursive := true),
        -- The id tells apart two tables that a damaged catalog gives one name.
        MAP {'schema': coalesce(schema_name, ''), 'table': table_name, 'table_id': coalesce(table_id::VARCHAR, '')} AS labels
    FROM rocklake_doctor.table_sizes(ignore_damage := true, tables := tables, $source)
    LEFT JOIN (
        SELECT table_id, sum(found) AS errors
        FROM findings
        WHERE priority <> 'P2' AND NOT affects_all_tables
        GROUP BY table_id
    ) USING (table_id),
    (SELECT coalesce(sum(found), 0) AS lake_errors FROM findings WHERE affects_all_tables)
)
SELECT storage, name, coalesce(labels, MAP {}) AS labels, value, help
FROM (FROM of_catalog UNION ALL BY NAME FROM of_run UNION ALL BY NAME FROM of_priorities UNION ALL BY NAME FROM of_tables),
    (SELECT storage FROM inspected)
WHERE value IS NOT NULL
ORDER BY name, map_values(labels);

COMMENT ON MACRO TABLE metrics IS 'Lists the gauges that prometheus and statsd print, one row for each sample.';
