//! Reads the settings that limit file access from the connection that runs a query.

use std::ffi::CStr;

use duckdb::ffi;

use super::values::Value;
use super::vectors::c_text;
use crate::embedded::HostSettings;
use crate::error::{Error, Result};
use crate::store::Access;

/// Exists only in a DuckDB that shows its settings.
pub(super) struct ClientContext(ffi::duckdb_client_context);

impl Drop for ClientContext {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and is not used again.
        unsafe { ffi::duckdb_destroy_client_context(&mut self.0) }
    }
}

impl ClientContext {
    /// # Safety
    /// `info` must be that of a running bind callback, and the result must not outlive the statement.
    pub unsafe fn of(info: ffi::duckdb_bind_info) -> Result<Self> {
        let mut context = std::ptr::null_mut();
        // SAFETY: `info` is live.
        unsafe { ffi::duckdb_table_function_get_client_context(info, &mut context) };
        Self::own(context)
    }

    /// # Safety
    /// As for [`ClientContext::of`], with the bind callback of a scalar function.
    pub unsafe fn of_scalar(info: ffi::duckdb_bind_info) -> Result<Self> {
        let mut context = std::ptr::null_mut();
        // SAFETY: `info` is live.
        unsafe { ffi::duckdb_scalar_function_get_client_context(info, &mut context) };
        Self::own(context)
    }

    fn own(context: ffi::duckdb_client_context) -> Result<Self> {
        if context.is_null() {
            return Err(hidden("the connection's settings"));
        }
        Ok(Self(context))
    }

    fn setting(&self, name: &CStr) -> Result<Value> {
        let mut scope = 0;
        // SAFETY: the connection outlives its statement, and the value is a copy that is ours.
        let value = unsafe {
            Value::own(ffi::duckdb_client_context_get_config_option(
                self.0,
                name.as_ptr(),
                &mut scope,
            ))
        };
        value.ok_or_else(|| hidden(&name.to_string_lossy()))
    }

    pub fn host_settings(&self) -> HostSettings {
        HostSettings::read(
            |name| self.setting(&c_text(name)).ok()?.text().ok(),
            self.list(c"allowed_paths").unwrap_or_default(),
        )
    }

    fn list(&self, name: &CStr) -> Result<Vec<String>> {
        let items = self.setting(name)?.items().unwrap_or_default();
        items.iter().map(Value::text).collect()
    }

    pub fn access(&self) -> Result<Access> {
        if self.setting(c"enable_external_access")?.boolean() {
            return Ok(Access::Everything);
        }
        let mut allowed = Vec::new();
        for directory in self.list(c"allowed_directories")? {
            allowed.extend(mangled_url(&directory));
            allowed.push(directory);
        }
        Ok(Access::Only(allowed))
    }
}

fn hidden(what: &str) -> Error {
    Error::Refused(format!(
        "this DuckDB does not show {what}, so its limits on file access cannot be obeyed. \
         Use another DuckDB release, or a later rocklake_doctor."
    ))
}

/// Until httpfs is loaded, DuckDB takes `s3://bucket/` for a relative path and stores `/its/directory/s3:/bucket/`.
fn mangled_url(path: &str) -> Option<String> {
    let (before, rest) = path.split_once(":/")?;
    Some(format!("{}://{rest}", before.rsplit_once('/')?.1))
}
