CREATE MACRO plan(repairs := 'all', tables := NULL, files := NULL, $writable_parameters) AS TABLE
SELECT status, reason, split_part(max(risk), ':', 1) AS risk, plan_id
FROM rocklake_repair(repairs := repairs, tables := tables, files := files, $writable)
GROUP BY status, reason, plan_id
ORDER BY min(code[2:]::BIGINT);

COMMENT ON MACRO TABLE plan IS 'Shows what repairing everything would do, one row for each fault, in 80 columns. It changes nothing.';
