CREATE MACRO table_health(files := NULL, $source_parameters, $checking_parameters) AS TABLE
-- Nothing is folded: a folded finding has no table, and its table would pass for healthy.
WITH findings AS MATERIALIZED (
    FROM rocklake_verify(ignore_damage := true, files := files, $checking, max_per_check := 9223372036854775807, $source)
    WHERE NOT is_known
),
of_tables AS (
    SELECT
        table_id,
        min(priority) AS worst_priority,
        sum(occurrences) FILTER (severity = 'error') AS errors,
        sum(occurrences) FILTER (severity = 'warning') AS warnings
    FROM findings
    WHERE NOT affects_all_tables
    GROUP BY table_id
),
of_lake AS (SELECT sum(occurrences) AS lake_errors FROM findings WHERE affects_all_tables),
sizes AS MATERIALIZED (FROM rocklake_doctor.table_sizes(ignore_damage := true, tables := tables, $source)),
-- If not even the tables can be read, one row without a name stands for them all.
listed AS (
    FROM sizes
    UNION ALL BY NAME
    SELECT NULL::BIGINT AS table_id FROM of_lake WHERE lake_errors > 0 AND NOT EXISTS (FROM sizes)
)
SELECT
    schema_name,
    table_name,
    table_id,
    CASE
        WHEN lake_errors > 0 OR worst_priority = 'P0' THEN 'critical'
        WHEN worst_priority = 'P1' THEN 'degraded'
        ELSE 'ok'
    END AS status,
    (coalesce(errors, 0) + coalesce(lake_errors, 0))::BIGINT AS errors,
    coalesce(warnings, 0)::BIGINT AS warnings,
    listed.* EXCLUDE (schema_name, table_name, table_id)
FROM listed
LEFT JOIN of_tables USING (table_id), of_lake
ORDER BY worst_priority NULLS LAST, schema_name, table_name, table_id;

COMMENT ON MACRO TABLE table_health IS 'Gives each live table a status, with its findings, rows, bytes and files.';
