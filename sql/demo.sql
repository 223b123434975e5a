-- What `make demo` runs, on the damaged lake that it writes to build/demo.
.echo on
.maxwidth 150
SET autoinstall_known_extensions = false;
LOAD 'build/release/rocklake_doctor.duckdb_extension';
CALL rocklake_use('build/demo/catalog', data_root := 'build/demo/data');
SELECT latest_snapshot, counts.tables, counts.data_files, retention.retain_from, writer_fenced FROM rocklake_inspect();
SELECT priority, check_id, table_name, first_snapshot, repairable FROM rocklake_verify();
SELECT key, decoded->>'column_name' AS name, decoded->>'data_type' AS type FROM rocklake_scan('c/5/');
FROM rocklake_report();
