CREATE MACRO health(max_age := NULL, files := NULL, $source_parameters, $checking_parameters) AS TABLE
WITH findings AS (
    SELECT
        min(priority) FILTER (NOT is_known) AS worst_priority,
        coalesce(sum(occurrences) FILTER (severity = 'error' AND NOT is_known), 0)::BIGINT AS errors,
        coalesce(sum(occurrences) FILTER (severity = 'warning' AND NOT is_known), 0)::BIGINT AS warnings,
        coalesce(sum(occurrences) FILTER (is_known), 0)::BIGINT AS known,
        count(*) FILTER (check_id = 'files_unchecked') > 0 AS has_unchecked_files
    FROM rocklake_verify(ignore_damage := true, files := files, $checking, $source)
),
judged AS (
    SELECT
        *,
        (epoch_us(now()) - epoch_us(last_snapshot.time)) // 1000000 AS age_seconds,
        -- A catalog with no commit to date it is not fresh.
        max_age IS NOT NULL AND coalesce(age_seconds > epoch(max_age::INTERVAL), true) AS stale,
        CASE
            WHEN worst_priority = 'P0' THEN 'critical'
            WHEN worst_priority = 'P1' THEN 'degraded'
            WHEN stale THEN 'stale'
            ELSE 'ok'
        END AS status
    FROM findings, rocklake_inspect(ignore_damage := true, skip_counts := true, $source)
)
SELECT
    status,
    concat_ws(
        ', ',
        upper(status) || ': ' || errors || if(errors = 1, ' error', ' errors'),
        warnings || if(warnings = 1, ' warning', ' warnings'),
        if(known > 0, known || ' known', NULL),
        'snapshot ' || latest_snapshot,
        coalesce('last commit ' || round(age_seconds / 3600, 1) || ' hours ago', 'no dated commit'),
        if(writer_fenced, 'writer fenced', NULL),
        if(has_unchecked_files, 'files went unchecked', NULL)
    ) AS message,
    errors,
    warnings,
    latest_snapshot,
    age_seconds,
    stale,
    writer_fenced,
    has_unchecked_files,
    known
FROM judged;

COMMENT ON MACRO TABLE health IS 'Sums up the catalog in one line, with a status of ok, stale, degraded or critical.';
