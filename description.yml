# For duckdb/community-extensions. The extension has not been submitted: whoever submits it fills in
# maintainers, repo.github and repo.ref (see docs/install.md).
extension:
  name: rocklake_doctor
  description: Checks, repairs and browses RockLake catalogs and SlateDB databases
  version: 0.1.0
  language: Rust
  build: cargo
  license: Apache-2.0
  requires_toolchains: "rust;python3"
  excluded_platforms: "wasm_mvp;wasm_eh;wasm_threads;windows_amd64;windows_arm64;windows_amd64_mingw;windows_amd64_rtools;linux_amd64_musl;linux_arm64_musl;osx_amd64"
  maintainers: []

repo:
  github: ""
  ref: ""

docs:
  hello_world: |
    CALL rocklake_use('s3://bucket/catalog/', data_root := 's3://bucket/data/');
    FROM rocklake_inspect();
    FROM rocklake_verify() WHERE severity = 'error';
  extended_description: |
    RockLake keeps a DuckLake catalog in SlateDB. This extension reads that catalog straight from storage, while the
    server runs or when it is down, and returns each fault as a row that joins with the lake's Parquet files.
    Only the repair and sweep functions write, and only when told to.
