//! The callbacks through which DuckDB runs every function.

use std::ffi::{c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};

use duckdb::ffi;

use super::settings::ClientContext;
use super::values::Value;
use super::vectors::{self, LogicalType, c_text};
use super::worker::{Job, Worker};
use super::{Arguments, Column, Columns, Defaults, Function};
use crate::error::{Error, Result};
use crate::store::Access;
use crate::text::printable;

#[derive(Clone)]
pub(super) struct Registered {
    pub function: &'static Function,
    pub defaults: Arc<Defaults>,
    pub host_shows_settings: bool,
}

struct Bound {
    registered: Registered,
    arguments: Arguments,
    columns: &'static [Column],
    /// Kept, so that a prepared statement obeys the settings at the time it runs.
    context: Option<ClientContext>,
}

/// What the tasks of one scan share.
#[derive(Default)]
struct Scan {
    /// Only the first task to fetch runs the job. It holds the lock while it waits for a batch.
    has_reader: Mutex<bool>,
}

struct Execution {
    job: Job,
    /// The output vector of each projected column. DuckDB may ask for a row id too, which it never reads.
    outputs: Vec<u64>,
    /// Unless the job writes, it starts at the first fetch: DuckDB also initialises scans that it never reads.
    worker: Mutex<Option<Worker>>,
}

/// # Safety
/// `connection` must be open.
pub(super) unsafe fn register(
    connection: ffi::duckdb_connection,
    registered: Registered,
) -> Result<()> {
    let function = registered.function;
    if matches!(function.columns, Columns::OneText) {
        // SAFETY: the connection is open.
        return unsafe { super::scalar::register(connection, registered) };
    }
    // SAFETY: `raw` is live until it is destroyed here. DuckDB copies the names and types, and frees the extra info
    // with the destructor for its type.
    unsafe {
        let mut raw = ffi::duckdb_create_table_function();
        ffi::duckdb_table_function_set_name(raw, c_text(function.name).as_ptr());
        if let Some(parameter) = function.positional {
            ffi::duckdb_table_function_add_parameter(
                raw,
                LogicalType::of_parameter(parameter.kind).0,
            );
        }
        for parameter in function.named_parameters() {
            let (name, kind) = (
                c_text(parameter.name),
                LogicalType::of_parameter(parameter.kind),
            );
            ffi::duckdb_table_function_add_named_parameter(raw, name.as_ptr(), kind.0);
        }
        ffi::duckdb_table_function_set_extra_info(raw, boxed(registered), Some(free::<Registered>));
        ffi::duckdb_table_function_supports_projection_pushdown(raw, true);
        ffi::duckdb_table_function_set_bind(raw, Some(bind));
        ffi::duckdb_table_function_set_init(raw, Some(init));
        ffi::duckdb_table_function_set_local_init(raw, Some(init_thread));
        ffi::duckdb_table_function_set_function(raw, Some(fetch));
        let state = ffi::duckdb_register_table_function(connection, raw);
        ffi::duckdb_destroy_table_function(&mut raw);
        if state == ffi::DuckDBSuccess {
            Ok(())
        } else {
            Err(Error::internal(format!("DuckDB refused {}", function.name)))
        }
    }
}

pub(super) fn boxed<T>(value: T) -> *mut c_void {
    Box::into_raw(Box::new(value)).cast()
}

/// # Safety
/// `raw` must come from [`boxed`] of a `T`, and not be used again.
pub(super) unsafe extern "C" fn free<T>(raw: *mut c_void) {
    // DuckDB's destructors take no error, and a panic must not unwind into them.
    // SAFETY: by the contract above.
    let _ = catch_unwind(|| drop(unsafe { Box::from_raw(raw.cast::<T>()) }));
}

/// Turns an error or a panic into a SQL error.
pub(super) fn guarded(
    report: impl FnOnce(*const c_char),
    body: impl FnOnce() -> Result<()>,
) -> bool {
    let outcome = catch_unwind(AssertUnwindSafe(body))
        .unwrap_or_else(|panic| Err(Error::from_panic(&*panic)));
    let Err(error) = outcome else {
        return true;
    };
    // An error can quote a catalog, a path or a store's answer, and usually ends up on a terminal.
    let message = error.to_string();
    let lines: Vec<_> = message.split('\n').map(printable).collect();
    report(c_text(&lines.join("\n")).as_ptr());
    false
}

unsafe extern "C" fn bind(info: ffi::duckdb_bind_info) {
    guarded(
        // SAFETY: `info` is live during the callback, and DuckDB copies the message.
        |message| unsafe { ffi::duckdb_bind_set_error(info, message) },
        // SAFETY: `info` is live, and its extra info is the `Registered` that `register` stored. The context goes with
        // the bind data, and so with the statement.
        || unsafe {
            let registered = (*ffi::duckdb_bind_get_extra_info(info).cast::<Registered>()).clone();
            let arguments = read_arguments(info, registered.function)?;
            let columns = match registered.function.columns {
                Columns::Fixed(columns) => columns,
                Columns::ByArguments(choose) => choose(&arguments)?,
                Columns::OneText => super::scalar::COLUMNS,
            };
            for (name, kind) in columns {
                let (name, kind) = (c_text(name), LogicalType::of_column(*kind));
                ffi::duckdb_bind_add_result_column(info, name.as_ptr(), kind.0);
            }
            let context = registered
                .host_shows_settings
                .then(|| ClientContext::of(info));
            let bound = Bound {
                registered,
                arguments,
                columns,
                context: context.transpose()?,
            };
            ffi::duckdb_bind_set_bind_data(info, boxed(bound), Some(free::<Bound>));
            Ok(())
        },
    );
}

/// # Safety
/// `info` must be that of a running bind callback of `function`.
unsafe fn read_arguments(info: ffi::duckdb_bind_info, function: &Function) -> Result<Arguments> {
    let mut arguments = Arguments::default();
    if let Some(parameter) = &function.positional {
        // SAFETY: the function has this parameter, and the value is a copy that is ours.
        let value = unsafe { Value::own(ffi::duckdb_bind_get_parameter(info, 0)) };
        let value = value.ok_or_else(|| {
            Error::BadArgument(format!(
                "the first argument of {}, {}, cannot be NULL. Give it a value.",
                function.name, parameter.name
            ))
        })?;
        arguments.set(parameter.name, value.argument(parameter)?);
    }
    for parameter in function.named_parameters() {
        let name = c_text(parameter.name);
        // SAFETY: `info` is live, and the value is null or a copy that is ours.
        let value =
            unsafe { Value::own(ffi::duckdb_bind_get_named_parameter(info, name.as_ptr())) };
        if let Some(value) = value {
            arguments.set(parameter.name, value.argument(parameter)?);
        }
    }
    arguments.unify_consent()?;
    Ok(arguments)
}

/// DuckDB's client thread spins while it finds no task, which takes a core from the job. So a scan offers a second
/// task, which only sleeps until the first has a batch. DuckDB uses it where the query allows two threads.
unsafe extern "C" fn init(info: ffi::duckdb_init_info) {
    // SAFETY: `info` is live during the callback, and its bind data is the `Bound` that `bind` stored.
    unsafe {
        let bound = &*ffi::duckdb_init_get_bind_data(info).cast::<Bound>();
        // A job that writes starts in `init_thread`, which runs once for each task.
        if !bound.arguments.is_told_to_write() {
            ffi::duckdb_init_set_max_threads(info, 2);
        }
        ffi::duckdb_init_set_init_data(info, boxed(Scan::default()), Some(free::<Scan>));
    }
}

/// DuckDB looks for an interrupt between this and the first fetch. So a job that writes does its reading here, and
/// writes only once it is fetched from.
unsafe extern "C" fn init_thread(info: ffi::duckdb_init_info) {
    guarded(
        // SAFETY: `info` is live during the callback, and DuckDB copies the message.
        |message| unsafe { ffi::duckdb_init_set_error(info, message) },
        // SAFETY: `info` is live, and its bind data is the `Bound` that `bind` stored.
        || unsafe {
            let bound = &*ffi::duckdb_init_get_bind_data(info).cast::<Bound>();
            let (outputs, projection) = (0..ffi::duckdb_init_get_column_count(info))
                .map(|output| {
                    (
                        output,
                        ffi::duckdb_init_get_column_index(info, output) as usize,
                    )
                })
                .filter(|(_, column)| *column < bound.columns.len())
                .unzip();
            let job = Job {
                function: bound.registered.function,
                arguments: bound.arguments.clone(),
                defaults: bound.registered.defaults.clone(),
                columns: bound.columns,
                projection,
                host: bound
                    .context
                    .as_ref()
                    .map(ClientContext::host_settings)
                    .unwrap_or_default(),
                access: match &bound.context {
                    Some(context) => context.access()?,
                    // `LOAD` has said so.
                    None => Access::Everything,
                },
            };
            let worker = job
                .arguments
                .is_told_to_write()
                .then(|| Worker::run_until_write(job.clone()));
            let execution = Execution {
                job,
                outputs,
                worker: Mutex::new(worker.transpose()?),
            };
            ffi::duckdb_init_set_init_data(info, boxed(execution), Some(free::<Execution>));
            Ok(())
        },
    );
}

unsafe extern "C" fn fetch(info: ffi::duckdb_function_info, chunk: ffi::duckdb_data_chunk) {
    guarded(
        // SAFETY: `info` is live during the callback, and DuckDB copies the message.
        |message| unsafe { ffi::duckdb_function_set_error(info, message) },
        // SAFETY: `info` is live, and its data are the `Scan` and the `Execution` that were stored for it. The chunk has
        // the projected columns, of the types that `bind` declared, and room for a batch.
        || unsafe {
            let Execution {
                job,
                outputs,
                worker,
            } = &*ffi::duckdb_function_get_local_init_data(info).cast::<Execution>();
            let scan = &*ffi::duckdb_function_get_init_data(info).cast::<Scan>();
            let mut has_reader = scan
                .has_reader
                .lock()
                .unwrap_or_else(PoisonError::into_inner);
            let is_first = !std::mem::replace(&mut *has_reader, true);
            let batch = match &mut *worker.lock().unwrap_or_else(PoisonError::into_inner) {
                Some(worker) => worker.next_batch()?,
                unstarted if is_first => {
                    unstarted.insert(Worker::start(job.clone())?).next_batch()?
                }
                None => None,
            };
            let Some(batch) = batch else {
                ffi::duckdb_data_chunk_set_size(chunk, 0);
                return Ok(());
            };
            for ((&output, &column), array) in
                outputs.iter().zip(&job.projection).zip(batch.columns())
            {
                vectors::write(
                    ffi::duckdb_data_chunk_get_vector(chunk, output),
                    job.columns[column].1,
                    array,
                );
            }
            ffi::duckdb_data_chunk_set_size(chunk, batch.num_rows() as u64);
            Ok(())
        },
    );
}
