//! Reads a protobuf row without copying, for the entities that make up most of a catalog.
//! It takes only plainly sound rows, and leaves the others to the full decoder.

use super::Entity;
use super::value::payload;
use crate::lake::Utf8;
use crate::store::Row;

const NUMBER: u8 = 0;
const TEXT: u8 = 2;

/// A field's value, by its wire type.
pub enum Wire<'a> {
    /// It fits a BIGINT.
    Number(u64),
    Text(Utf8<'a>),
}

/// `None` if the row is odd in any way, or if `take` does not know one of its fields.
#[inline(always)]
pub fn each_field<'a>(
    row: Row<'a>,
    mut take: impl FnMut(u64, Wire<'a>) -> Option<()>,
) -> Option<()> {
    let mut input = payload(row.value).ok().filter(|_| !row.needs_merge)?;
    while !input.is_empty() {
        let tag = number(&mut input)?;
        match tag as u8 & 7 {
            NUMBER => take(tag >> 3, Wire::Number(number(&mut input)?))?,
            TEXT => take(tag >> 3, Wire::Text(text(&mut input)?))?,
            _ => return None,
        }
    }
    Some(())
}

/// Whether the key is the entity's, with just these ids.
#[inline(always)]
pub fn has_key<const N: usize>(row: Row, entity: &Entity, ids: [u64; N]) -> bool {
    let Some((prefix, rest)) = row.key.split_first() else {
        return false;
    };
    let (stored, extra) = rest.as_chunks();
    entity.prefix == [*prefix]
        && extra.is_empty()
        && stored.iter().map(|id| u64::from_be_bytes(*id)).eq(ids)
}

/// Unlike prost's decoder, this inlines. Nine bytes hold 63 bits, so whatever is read fits a BIGINT.
#[inline(always)]
fn number(input: &mut &[u8]) -> Option<u64> {
    let mut byte = *input.split_off_first()?;
    let mut number = u64::from(byte & 0x7F);
    let mut shift = 0;
    while byte >= 0x80 {
        shift += 7;
        byte = *input.split_off_first().filter(|_| shift < 63)?;
        number |= u64::from(byte & 0x7F) << shift;
    }
    Some(number)
}

#[inline(always)]
fn text<'a>(input: &mut &'a [u8]) -> Option<Utf8<'a>> {
    let length = number(input)?.try_into().ok()?;
    Utf8::of(input.split_off(..length)?)
}
