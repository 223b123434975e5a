//! Parameters as functions declare them, and arguments as plain Rust values.

use std::collections::{HashMap, HashSet};
use std::sync::OnceLock;

use chrono::{DateTime, Utc};

use crate::error::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Bool,
    Int,
    Double,
    Text,
    /// A BLOB, or text taken as its UTF-8 bytes.
    Bytes,
    Time,
    TextList,
    IntList,
    TextMap,
}

#[derive(Debug, Clone, Copy)]
pub struct Parameter {
    pub name: &'static str,
    pub kind: Kind,
}

impl Parameter {
    pub const fn new(name: &'static str, kind: Kind) -> Self {
        Self { name, kind }
    }
}

/// There is no `Debug`: arguments hold keys and credentials.
#[derive(Clone)]
pub enum Argument {
    Bool(bool),
    Int(i64),
    Double(f64),
    Text(String),
    Bytes(Vec<u8>),
    Time(DateTime<Utc>),
    TextList(Vec<String>),
    IntList(Vec<i64>),
    TextMap(Vec<(String, String)>),
}

/// The arguments that were given and are not NULL. The positional one goes by its name too.
#[derive(Clone, Default)]
pub struct Arguments(HashMap<&'static str, Argument>);

/// The parameters of all functions. Functions share code, which may ask for a parameter that only some of them have.
static DECLARED: OnceLock<HashSet<(&str, Kind)>> = OnceLock::new();

pub(super) fn declare<'a>(parameters: impl Iterator<Item = &'a Parameter>) {
    DECLARED.get_or_init(|| {
        parameters
            .map(|parameter| (parameter.name, parameter.kind))
            .collect()
    });
}

/// A mistyped name or a wrong kind must not read as an argument that was left out.
#[track_caller]
fn assert_declared(name: &str, kind: Kind) {
    let is_declared = DECLARED
        .get()
        .is_some_and(|all| all.contains(&(name, kind)));
    assert!(is_declared, "no function has a {kind:?} parameter {name}");
}

macro_rules! accessor {
    ($name:ident, $variant:ident, $returned:ty) => {
        #[track_caller]
        pub fn $name(&self, name: &str) -> Option<&$returned> {
            assert_declared(name, Kind::$variant);
            match self.0.get(name)? {
                Argument::$variant(value) => Some(value),
                _ => panic!("the argument {name} is not {:?}", Kind::$variant),
            }
        }
    };
}

impl Arguments {
    accessor!(text, Text, str);
    accessor!(bytes, Bytes, [u8]);
    accessor!(boolean, Bool, bool);
    accessor!(double, Double, f64);
    accessor!(time, Time, DateTime<Utc>);
    accessor!(texts, TextList, [String]);
    accessor!(map, TextMap, [(String, String)]);
    accessor!(int, Int, i64);
    accessor!(ints, IntList, [i64]);

    pub fn set(&mut self, name: &'static str, argument: Argument) {
        self.0.insert(name, argument);
    }

    /// Gives `confirm` and `apply` the value of whichever was given.
    pub(super) fn unify_consent(&mut self) -> Result<()> {
        let given = match (self.boolean("confirm"), self.boolean("apply")) {
            (Some(confirm), Some(apply)) if confirm != apply => {
                return Err(Error::BadArgument(
                    "confirm and apply mean the same, and they differ. Give one.".into(),
                ));
            }
            (confirm, apply) => confirm.or(apply).copied(),
        };
        if let Some(given) = given {
            self.set("confirm", Argument::Bool(given));
            self.set("apply", Argument::Bool(given));
        }
        Ok(())
    }

    /// False unless given as true.
    #[track_caller]
    pub fn flag(&self, name: &str) -> bool {
        self.boolean(name) == Some(&true)
    }

    pub(super) fn is_told_to_write(&self) -> bool {
        self.flag("confirm")
    }

    /// An id, count or offset, which cannot be negative.
    #[track_caller]
    pub fn unsigned(&self, name: &str) -> Result<Option<u64>> {
        self.int(name)
            .map(|&value| not_negative(name, value))
            .transpose()
    }

    #[track_caller]
    pub fn unsigned_list(&self, name: &str) -> Result<Option<Vec<u64>>> {
        self.ints(name)
            .map(|values| {
                values
                    .iter()
                    .map(|&value| not_negative(name, value))
                    .collect()
            })
            .transpose()
    }

    #[track_caller]
    pub fn required_text(&self, name: &str) -> Result<&str> {
        self.text(name).ok_or_else(|| {
            Error::BadArgument(format!("{name} is missing or NULL. Give it a value."))
        })
    }

    /// One of a fixed set of words, in any letter case.
    #[track_caller]
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(given) = self.text(name) else {
            return Ok(None);
        };
        let chosen = choices
            .iter()
            .find(|(word, _)| word.eq_ignore_ascii_case(given.trim()));
        chosen.map(|(_, value)| Some(*value)).ok_or_else(|| {
            let words: Vec<_> = choices
                .iter()
                .map(|(word, _)| format!("'{word}'"))
                .collect();
            Error::BadArgument(format!(
                "{name} cannot be {given:?}. Use one of {}.",
                words.join(", ")
            ))
        })
    }
}

fn not_negative(name: &str, value: i64) -> Result<u64> {
    u64::try_from(value).map_err(|_| {
        Error::BadArgument(format!(
            "{name} cannot be negative, and {value} was given. Use 0 or more."
        ))
    })
}
