-- Copies the catalog in use into the current database, as DuckLake 1.0 metadata:
--
--   duckdb -unsigned lake.ducklake -cmd "LOAD rocklake_doctor; CALL rocklake_use('catalog', data_root := 'data')" -f to_ducklake.sql
--   ATTACH 'ducklake:lake.ducklake' AS lake (READ_ONLY);
--
-- It overwrites no table. Its result lists what it left out; docs/analysis.md explains each line.

BEGIN;

-- First, so that whatever a running server commits during the copy lies past the copy's latest snapshot.
CREATE TABLE ducklake_snapshot AS
SELECT * REPLACE (coalesce(next_catalog_id, 0) AS next_catalog_id, coalesce(next_file_id, 0) AS next_file_id)
FROM rocklake_table('ducklake_snapshot')
WHERE snapshot_id >= (SELECT coalesce(max((decoded ->> 'value')::UBIGINT), 0) FROM rocklake_get('sys/retain_from'));

CREATE TABLE ducklake_snapshot_changes AS
SELECT snapshot_id, coalesce(changes_made, '') AS changes_made, author, commit_message, commit_extra_info
FROM ducklake_snapshot
LEFT JOIN rocklake_table('ducklake_snapshot_changes') USING (snapshot_id);

CREATE TABLE ducklake_metadata AS
SELECT DISTINCT ON (key, scope, scope_id) key, value, scope, scope_id
FROM (
    SELECT 1 AS preference, 'version' AS key, '1.0' AS value
    UNION ALL BY NAME
    SELECT 1 AS preference, 'data_path' AS key, rtrim(data_root, '/') || '/' AS value FROM rocklake_source()
    UNION ALL BY NAME
    SELECT 2 AS preference, * FROM rocklake_table('ducklake_metadata')
)
WHERE value IS NOT NULL
ORDER BY key, scope, scope_id, preference;

-- An import drops UUIDs and path flags, which DuckLake cannot take as NULL.
CREATE TEMP MACRO copied_flag(flag, path) AS coalesce(flag, NOT regexp_matches(path, '^/|://'), true);
CREATE TEMP MACRO copied_uuid(stored, id) AS coalesce(stored, md5(id::VARCHAR)::UUID);

CREATE TABLE ducklake_schema AS
SELECT * REPLACE (copied_uuid(schema_uuid, schema_id) AS schema_uuid, copied_flag(path_is_relative, path) AS path_is_relative)
FROM rocklake_table('ducklake_schema');

CREATE TABLE ducklake_table AS
SELECT * REPLACE (copied_uuid(table_uuid, table_id) AS table_uuid, copied_flag(path_is_relative, path) AS path_is_relative)
FROM rocklake_table('ducklake_table');

CREATE TABLE ducklake_view AS
SELECT * REPLACE (
    copied_uuid(view_uuid, view_id) AS view_uuid,
    coalesce(dialect, 'duckdb') AS dialect,
    coalesce(column_aliases, '') AS column_aliases
)
FROM rocklake_table('ducklake_view');

CREATE TABLE ducklake_data_file AS
SELECT * REPLACE (copied_flag(path_is_relative, path) AS path_is_relative, NULL::BIGINT AS partition_id)
FROM rocklake_table('ducklake_data_file', reveal_secrets := getvariable('reveal_secrets'));

CREATE TABLE ducklake_delete_file AS
SELECT * REPLACE (copied_flag(path_is_relative, path) AS path_is_relative, coalesce(format, 'parquet') AS format)
FROM rocklake_table('ducklake_delete_file');

CREATE TABLE ducklake_column AS FROM rocklake_table('ducklake_column');
CREATE TABLE ducklake_macro AS FROM rocklake_table('ducklake_macro');
CREATE TABLE ducklake_macro_impl AS FROM rocklake_table('ducklake_macro_impl');
CREATE TABLE ducklake_macro_parameters AS FROM rocklake_table('ducklake_macro_parameters');
CREATE TABLE ducklake_column_mapping AS FROM rocklake_table('ducklake_column_mapping');
CREATE TABLE ducklake_name_mapping AS FROM rocklake_table('ducklake_name_mapping');
CREATE TABLE ducklake_tag AS FROM rocklake_table('ducklake_tag');
CREATE TABLE ducklake_column_tag AS FROM rocklake_table('ducklake_column_tag');
CREATE TABLE ducklake_schema_versions AS FROM rocklake_table('ducklake_schema_versions');

-- RockLake stores statistics wrongly, and DuckLake would skip files by them.
CREATE TABLE ducklake_table_stats AS FROM rocklake_table('ducklake_table_stats') LIMIT 0;
CREATE TABLE ducklake_table_column_stats AS FROM rocklake_table('ducklake_table_column_stats') LIMIT 0;
CREATE TABLE ducklake_file_column_stats AS FROM rocklake_table('ducklake_file_column_stats') LIMIT 0;
CREATE TABLE ducklake_file_variant_stats AS FROM rocklake_table('ducklake_file_variant_stats') LIMIT 0;

-- DuckDB 1.5.3 skips a file that has no row for a filtered column. It reads one whose row says nothing.
INSERT INTO ducklake_file_column_stats (data_file_id, table_id, column_id)
SELECT data_file_id, table_id, column_id
FROM ducklake_data_file
JOIN (SELECT DISTINCT table_id, column_id FROM ducklake_column) USING (table_id);

-- These steer writers, and the copy is for reading.
CREATE TABLE ducklake_partition_info AS FROM rocklake_table('ducklake_partition_info') LIMIT 0;
CREATE TABLE ducklake_partition_column AS FROM rocklake_table('ducklake_partition_column') LIMIT 0;
CREATE TABLE ducklake_file_partition_value AS FROM rocklake_table('ducklake_file_partition_value') LIMIT 0;
CREATE TABLE ducklake_sort_info AS FROM rocklake_table('ducklake_sort_info') LIMIT 0;
CREATE TABLE ducklake_sort_expression AS FROM rocklake_table('ducklake_sort_expression') LIMIT 0;
CREATE TABLE ducklake_files_scheduled_for_deletion AS FROM rocklake_table('ducklake_files_scheduled_for_deletion') LIMIT 0;

-- DuckLake keeps inlined rows in one typed table for each table version, and plain SQL cannot create tables whose names
-- it computes. So the rows are staged here, and inlined_rows_sql holds the statements that finish the job. Until they
-- have run, DuckLake fails on such a table, which is better than reading it short.
CREATE TABLE inlined_rows AS SELECT * EXCLUDE (payload) FROM rocklake_table('inlined_insert');

CREATE TABLE ducklake_inlined_data_tables AS
SELECT DISTINCT table_id, format('ducklake_inlined_data_{}_{}', table_id, schema_version) AS table_name, schema_version
FROM inlined_rows;

-- DuckLake reads inlined rows with SQL that names their columns, and SQL text ends at a NUL.
CREATE TEMP TABLE copied_with_nul AS
SELECT DISTINCT table_id, column_id
FROM ducklake_column
SEMI JOIN inlined_rows USING (table_id)
WHERE parent_column IS NULL AND contains(column_name, chr(0));

UPDATE ducklake_column SET column_name = replace(column_name, chr(0), chr(9216))
WHERE (table_id, column_id) IN (SELECT (table_id, column_id) FROM copied_with_nul);

-- Text and bytes arrive as \x and hex digits, and a time without an offset is in UTC.
-- DuckLake's int8 has 8 bits, where DuckDB's has 8 bytes.
CREATE TEMP MACRO copied_literal(ordinal, column_type) AS replace(
    CASE
        WHEN column_type = 'blob' THEN 'if(starts_with(?, ''\x''), unhex(?[3:]), encode(?))'
        WHEN column_type IN ('varchar', 'text', 'json') THEN 'if(starts_with(?, ''\x''), decode(unhex(?[3:])), ?)'
        WHEN column_type = 'timestamptz' THEN 'if(regexp_matches(?, '' [0-9:.]+$''), ? || ''+00'', ?)'
        ELSE '?'
    END, '?', 'literals[' || ordinal || ']')
    || '::' || coalesce(MAP {'int8': 'tinyint', 'float32': 'float', 'float64': 'double'}[column_type], column_type);

CREATE TABLE inlined_rows_sql AS
WITH versions AS (SELECT table_id, schema_version, min(begin_snapshot) AS first_used FROM inlined_rows GROUP BY ALL),
positions AS (
    SELECT *, row_number() OVER (PARTITION BY table_id, schema_version ORDER BY column_order) AS ordinal
    FROM versions
    JOIN ducklake_column USING (table_id)
    WHERE parent_column IS NULL AND begin_snapshot <= first_used AND coalesce(first_used < end_snapshot, true)
)
SELECT table_id, schema_version, format(
    'CREATE TABLE ducklake_inlined_data_{0}_{1} AS SELECT row_id, begin_snapshot, end_snapshot, {2} FROM inlined_rows '
        || 'WHERE if(table_id = {0} AND schema_version = {1}, if(len(literals) = {3}, true, '
        || 'error(''an inlined row of table {0} does not fit its columns. Run rocklake_verify().'')), false);',
    table_id,
    schema_version,
    string_agg(
        copied_literal(ordinal, lower(column_type)) || ' AS "' || replace(column_name, '"', '""') || '"',
        ', ' ORDER BY ordinal
    ),
    count(*)
) AS statement
FROM positions
GROUP BY table_id, schema_version
-- A type is catalog text too, so only a plain one may enter a statement.
HAVING bool_and(
    regexp_full_match(column_type, '\w+(\(\d+, ?\d+\))?') AND lower(column_type) NOT IN ('list', 'struct', 'map', 'variant')
);

CREATE TABLE not_carried AS
FROM (VALUES
    ('inlined rows', (SELECT count(*) FROM inlined_rows SEMI JOIN inlined_rows_sql USING (table_id, schema_version)),
        'Run each statement in inlined_rows_sql to add them.'),
    ('inlined rows of nested or unknown types',
        (SELECT count(*) FROM inlined_rows ANTI JOIN inlined_rows_sql USING (table_id, schema_version)),
        'DuckLake cannot read their tables. The rows are in inlined_rows, as text.'),
    ('column names with a NUL', (SELECT count(*) FROM copied_with_nul),
        'In the copy, these names have ' || chr(9216) || ' (U+2400) in its place.'),
    ('inlined deletes', (SELECT count(*) FROM rocklake_table('inlined_delete')), 'These deleted rows are visible in the copy.'),
    ('deletes that RockLake lost', (SELECT count(*) FROM ducklake_delete_file WHERE path = ''),
        'The deleted rows are visible, as they are in RockLake.'),
    ('views that RockLake lost', (SELECT count(*) FROM ducklake_view WHERE view_name = ''), 'Create them again.'),
    ('macros that RockLake lost', (SELECT count(*) FROM ducklake_macro WHERE macro_name = ''), 'Create them again.'),
    ('file encryption keys', (SELECT count(*) FROM ducklake_data_file WHERE encryption_key = '<redacted>'),
        'To read these files, SET VARIABLE reveal_secrets = true and copy again.'),
    ('data path', (SELECT 1 - count(*) FROM ducklake_metadata WHERE key = 'data_path'), 'Give DATA_PATH in ATTACH.')
) AS gaps(item, count, advice)
WHERE count > 0;

-- With these empty rows, DuckLake refuses the whole lake.
DELETE FROM ducklake_delete_file WHERE path = '';
DELETE FROM ducklake_view WHERE view_name = '';
DELETE FROM ducklake_macro WHERE macro_name = '';

DROP TABLE copied_with_nul;
DROP MACRO copied_flag;
DROP MACRO copied_uuid;
DROP MACRO copied_literal;

COMMIT;

FROM not_carried;
