CREATE MACRO table_health(files := NULL, $source_parameters) AS TABLE
-- Nothing is folded: a folded finding has no table, and its table would pass for healthy.
WITH findings AS (
    SELECT
        table_id,
        min(priority) AS worst_priority,
        sum(occurrences) FILTER (severity = 'error') AS errors,
        sum(occurrences) FILTER (severity = 'warning') AS warnings
    FROM rocklake_verify(files := files, max_per_check := 9223372036854775807, $source)
    GROUP BY table_id
)
SELECT
    schema_name,
    table_name,
    table_id,
    CASE worst_priority WHEN 'P0' THEN 'critical' WHEN 'P1' THEN 'degraded' ELSE 'ok' END AS status,
    coalesce(errors, 0)::BIGINT AS errors,
    coalesce(warnings, 0)::BIGINT AS warnings,
    sizes.* EXCLUDE (schema_name, table_name, table_id)
FROM rocklake_doctor.table_sizes($source) AS sizes
LEFT JOIN findings USING (table_id)
ORDER BY worst_priority NULLS LAST, schema_name, table_name, table_id;

COMMENT ON MACRO TABLE table_health IS 'Gives each live table a status, with its findings, rows, bytes and files.';
