//! The `url` that every browsing function takes first, and the database there.

use crate::duck::{Kind, Parameter, Request};
use crate::error::{Error, Result};
use crate::functions::source::{STORAGE, storage_options};
use crate::store::{Database, EncryptionKey, Location, Moment, OnDamage, Store};

pub const URL: Option<Parameter> = Some(Parameter::new("url", Kind::Text));
pub const ENCRYPTION: &[Parameter] = &[Parameter::new("encryption_key", Kind::Text)];
pub const WAL_URL: &[Parameter] = &[Parameter::new("wal_url", Kind::Text)];
pub const MOMENT: &[Parameter] = &[
    Parameter::new("checkpoint", Kind::Text),
    Parameter::new("manifest_id", Kind::Int),
];
pub const DATABASE: &[&[Parameter]] = &[STORAGE, ENCRYPTION, WAL_URL];

pub fn store(request: &Request) -> Result<Store> {
    let location = Location::parse(request.arguments.required_text("url")?)?;
    Store::open(
        request.call,
        location,
        &storage_options(request.arguments, "storage_options")?,
    )
}

pub fn database(request: &Request, on_damage: OnDamage) -> Result<Database> {
    let (key, wal_url) = key_and_wal_url(request)?;
    let moment = moment(request)?;
    Database::open_any(
        &store(request)?,
        wal_url.as_ref(),
        &moment,
        key.as_ref(),
        on_damage,
    )
}

pub fn moment(request: &Request) -> Result<Moment> {
    let arguments = request.arguments;
    match (
        arguments.text("checkpoint"),
        arguments.unsigned("manifest_id")?,
    ) {
        (None, None) => Ok(Moment::Newest),
        (Some(checkpoint), None) => Ok(Moment::Checkpoint(checkpoint.into())),
        (None, Some(id)) => Ok(Moment::Manifest(id)),
        (Some(_), Some(_)) => Err(Error::BadArgument(
            "checkpoint and manifest_id were both given. Give one.".into(),
        )),
    }
}

pub fn key_and_wal_url(request: &Request) -> Result<(Option<EncryptionKey>, Option<Location>)> {
    let key = request
        .arguments
        .text("encryption_key")
        .map(EncryptionKey::from_hex)
        .transpose()?;
    let wal_url = request.arguments.text("wal_url");
    Ok((key, wal_url.map(Location::parse).transpose()?))
}
