# Read by DuckDB's own build. The Makefile takes the extension's name and version from here.
duckdb_extension_load(rocklake_doctor
    SOURCE_DIR ${CMAKE_CURRENT_LIST_DIR}
    EXTENSION_VERSION v0.1.0
    DONT_LINK
    LOAD_TESTS
)
