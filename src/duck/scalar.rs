//! Registers a function as a scalar. DuckDB evaluates one while it binds a query, so its text can go into `query()`.

use std::ffi::c_void;

use arrow::array::AsArray;
use duckdb::ffi;

use super::callbacks::{Registered, boxed, free, guarded};
use super::settings::ClientContext;
use super::vectors::{LogicalType, c_text};
use super::worker::{Job, Worker};
use super::{Argument, Arguments, Column, Kind, Type};
use crate::embedded::HostSettings;
use crate::error::{Error, Result};
use crate::store::Access;

pub(super) const COLUMNS: &[Column] = &[("text", Type::Text)];

/// The connection's settings when the statement was bound.
#[derive(Clone)]
struct Limits {
    access: Access,
    host: HostSettings,
}

/// # Safety
/// `connection` must be open.
pub(super) unsafe fn register(
    connection: ffi::duckdb_connection,
    registered: Registered,
) -> Result<()> {
    let function = registered.function;
    let text = LogicalType::of_column(Type::Text);
    // SAFETY: `raw` is live until it is destroyed here. DuckDB copies the name and the types, and frees the extra info
    // with the destructor for its type.
    unsafe {
        let mut raw = ffi::duckdb_create_scalar_function();
        ffi::duckdb_scalar_function_set_name(raw, c_text(function.name).as_ptr());
        for parameter in function.parameters() {
            let kind = match parameter.kind {
                Kind::TextMap => LogicalType(ffi::duckdb_create_map_type(text.0, text.0)),
                other => LogicalType::of_parameter(other),
            };
            ffi::duckdb_scalar_function_add_parameter(raw, kind.0);
        }
        ffi::duckdb_scalar_function_set_return_type(raw, text.0);
        // Else one NULL argument would make the result NULL.
        ffi::duckdb_scalar_function_set_special_handling(raw);
        ffi::duckdb_scalar_function_set_volatile(raw);
        if registered.host_shows_settings {
            ffi::duckdb_scalar_function_set_bind(raw, Some(bind));
        }
        ffi::duckdb_scalar_function_set_extra_info(
            raw,
            boxed(registered),
            Some(free::<Registered>),
        );
        ffi::duckdb_scalar_function_set_function(raw, Some(evaluate));
        let state = ffi::duckdb_register_scalar_function(connection, raw);
        ffi::duckdb_destroy_scalar_function(&mut raw);
        if state == ffi::DuckDBSuccess {
            Ok(())
        } else {
            Err(Error::internal(format!("DuckDB refused {}", function.name)))
        }
    }
}

unsafe extern "C" fn bind(info: ffi::duckdb_bind_info) {
    guarded(
        // SAFETY: `info` is live during the callback, and DuckDB copies the message.
        |message| unsafe { ffi::duckdb_scalar_function_bind_set_error(info, message) },
        // SAFETY: `info` is live, and the context ends with this callback.
        || unsafe {
            let context = ClientContext::of_scalar(info)?;
            let limits = Limits {
                access: context.access()?,
                host: context.host_settings(),
            };
            ffi::duckdb_scalar_function_set_bind_data(info, boxed(limits), Some(free::<Limits>));
            ffi::duckdb_scalar_function_set_bind_data_copy(info, Some(copy_limits));
            Ok(())
        },
    );
}

unsafe extern "C" fn copy_limits(limits: *mut c_void) -> *mut c_void {
    // SAFETY: DuckDB passes the bind data that `bind` stored.
    boxed(unsafe { &*limits.cast::<Limits>() }.clone())
}

unsafe extern "C" fn evaluate(
    info: ffi::duckdb_function_info,
    input: ffi::duckdb_data_chunk,
    output: ffi::duckdb_vector,
) {
    guarded(
        // SAFETY: `info` is live during the callback, and DuckDB copies the message.
        |message| unsafe { ffi::duckdb_scalar_function_set_error(info, message) },
        // SAFETY: the extra info is the `Registered` that `register` stored, and the bind data the `Limits` of `bind`.
        // The input has a flat vector of the declared type for each parameter, and the output takes text for each row.
        || unsafe {
            let registered =
                &*ffi::duckdb_scalar_function_get_extra_info(info).cast::<Registered>();
            let limits = if registered.host_shows_settings {
                let bound = ffi::duckdb_scalar_function_get_bind_data(info).cast::<Limits>();
                let bound = bound.as_ref().cloned();
                bound.ok_or_else(|| Error::internal("DuckDB lost the connection's settings"))?
            } else {
                Limits {
                    access: Access::Everything,
                    host: HostSettings::default(),
                }
            };
            for row in 0..ffi::duckdb_data_chunk_get_size(input) {
                let mut arguments = Arguments::default();
                for (column, parameter) in registered.function.parameters().enumerate() {
                    let vector = ffi::duckdb_data_chunk_get_vector(input, column as u64);
                    if is_valid(vector, row) {
                        arguments.set(parameter.name, argument(vector, row, parameter.kind)?);
                    }
                }
                let text = run(registered, limits.clone(), arguments)?;
                ffi::duckdb_vector_assign_string_element_len(
                    output,
                    row,
                    text.as_ptr().cast(),
                    text.len() as u64,
                );
            }
            Ok(())
        },
    );
}

fn run(registered: &Registered, limits: Limits, arguments: Arguments) -> Result<String> {
    let mut worker = Worker::start(Job {
        function: registered.function,
        arguments,
        defaults: registered.defaults.clone(),
        columns: COLUMNS,
        projection: vec![0],
        access: limits.access,
        host: limits.host,
    })?;
    let batch = worker.next_batch()?;
    let batch = batch.ok_or_else(|| Error::internal("a scalar function gave no value"))?;
    Ok(batch.column(0).as_string::<i64>().value(0).to_owned())
}

/// # Safety
/// `vector` must be flat, and have this row.
unsafe fn is_valid(vector: ffi::duckdb_vector, row: u64) -> bool {
    // SAFETY: by the contract above. A vector without NULLs has no mask, which DuckDB takes as valid.
    unsafe { ffi::duckdb_validity_row_is_valid(ffi::duckdb_vector_get_validity(vector), row) }
}

/// # Safety
/// `vector` must be flat, hold values of the layout `T`, and have this row.
unsafe fn element<T>(vector: ffi::duckdb_vector, row: u64) -> *mut T {
    // SAFETY: by the contract above.
    unsafe {
        ffi::duckdb_vector_get_data(vector)
            .cast::<T>()
            .add(row as usize)
    }
}

/// # Safety
/// `vector` must be flat, and hold text that is not NULL in this row.
unsafe fn text(vector: ffi::duckdb_vector, row: u64) -> String {
    // SAFETY: by the contract above. The bytes are copied.
    unsafe {
        let string = element::<ffi::duckdb_string_t>(vector, row);
        let length = ffi::duckdb_string_t_length(*string) as usize;
        let bytes = std::slice::from_raw_parts(ffi::duckdb_string_t_data(string).cast(), length);
        String::from_utf8_lossy(bytes).into_owned()
    }
}

/// # Safety
/// `vector` must be flat, have the type that `register` declares for `kind`, and not be NULL in this row.
unsafe fn argument(vector: ffi::duckdb_vector, row: u64, kind: Kind) -> Result<Argument> {
    // SAFETY: each arm reads the layout that DuckDB has for `kind`. A map is a list of structs of a key and a value.
    unsafe {
        Ok(match kind {
            Kind::Bool => Argument::Bool(*element::<u8>(vector, row) != 0),
            Kind::Int => Argument::Int(*element(vector, row)),
            Kind::Text => Argument::Text(text(vector, row)),
            Kind::Time => Argument::Time(super::values::time_of(*element(vector, row))),
            Kind::TextMap => {
                let span = *element::<ffi::duckdb_list_entry>(vector, row);
                let entries = ffi::duckdb_list_vector_get_child(vector);
                let keys = ffi::duckdb_struct_vector_get_child(entries, 0);
                let values = ffi::duckdb_struct_vector_get_child(entries, 1);
                let pairs = (span.offset..span.offset + span.length)
                    .filter(|&entry| is_valid(values, entry))
                    .map(|entry| (text(keys, entry), text(values, entry)));
                Argument::TextMap(pairs.collect())
            }
            Kind::Double | Kind::Bytes | Kind::TextList | Kind::IntList => {
                return Err(Error::internal(format!("a scalar cannot take {kind:?}")));
            }
        })
    }
}
