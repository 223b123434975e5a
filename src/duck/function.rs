//! The description of one SQL table function.

use std::sync::{Mutex, PoisonError};

use super::{Arguments, Column, Kind, Parameter, Rows};
use crate::embedded::HostSettings;
use crate::error::Result;
use crate::store::Call;

/// The two words that tell a function to write. They mean the same.
static CONSENT: [Parameter; 2] = [
    Parameter::new("confirm", Kind::Bool),
    Parameter::new("apply", Kind::Bool),
];

fn is_consent(parameter: &Parameter) -> bool {
    CONSENT.iter().any(|own| own.name == parameter.name)
}

pub struct Function {
    pub name: &'static str,
    /// One sentence, for the function list.
    pub summary: &'static str,
    pub positional: Option<Parameter>,
    /// Groups of named parameters, so that functions can share a group.
    pub named: &'static [&'static [Parameter]],
    pub columns: Columns,
    /// Runs on its own thread. If the writer compacts files away before its first batch, it runs again.
    pub run: fn(&Request, &mut Rows) -> Result<()>,
}

pub enum Columns {
    Fixed(&'static [Column]),
    /// Chosen at bind time, which also serves `EXPLAIN`: no I/O here.
    ByArguments(fn(&Arguments) -> Result<&'static [Column]>),
    /// A scalar function, which returns one text and takes every parameter by position.
    OneText,
}

impl Function {
    pub fn parameters(&self) -> impl Iterator<Item = &Parameter> {
        let named = self
            .named_parameters()
            .map(|parameter| -> &Parameter { parameter });
        self.positional.iter().chain(named)
    }

    /// A function that declares `confirm` or `apply` takes both.
    pub fn named_parameters(&self) -> impl Iterator<Item = &'static Parameter> + use<> {
        let declared = self.named.iter().copied().flatten();
        let consent: &[Parameter] = if self.can_write() { &CONSENT } else { &[] };
        declared.filter(|own| !is_consent(own)).chain(consent)
    }

    pub fn can_write(&self) -> bool {
        self.named.iter().copied().flatten().any(is_consent)
    }
}

/// One execution of a function.
pub struct Request<'a> {
    pub call: &'a Call,
    pub arguments: &'a Arguments,
    pub defaults: &'a Defaults,
    pub host: &'a HostSettings,
}

/// The arguments that `rocklake_use` set for one DuckDB instance.
#[derive(Default)]
pub struct Defaults(Mutex<Arguments>);

impl Defaults {
    pub fn get(&self) -> Arguments {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    pub fn set(&self, arguments: Arguments) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = arguments;
    }
}
