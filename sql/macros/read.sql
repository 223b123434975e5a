CREATE MACRO read(table_name, at_snapshot := NULL, at_time := NULL, lineage := false, $source_parameters) AS TABLE
FROM query(rocklake_read_sql(
    table_name::VARCHAR,
    at_snapshot::BIGINT,
    at_time::TIMESTAMPTZ,
    lineage::BOOLEAN,
    true,
    catalog::VARCHAR,
    data_root::VARCHAR,
    encryption_key::VARCHAR,
    metadata_schema::VARCHAR,
    -- A cast that fails would quote the credentials.
    CASE WHEN storage_options IS NOT NULL THEN coalesce(
        try_cast(storage_options AS MAP(VARCHAR, VARCHAR)),
        error('rocklake: bad_argument: storage_options must be a MAP, such as MAP {''region'': ''eu-west-1''}.')
    ) END,
    timeout_ms::BIGINT,
    checkpoint::VARCHAR
));

COMMENT ON MACRO TABLE read IS 'Reads a table''s own rows at any retained snapshot, with no server and no ducklake extension.';
