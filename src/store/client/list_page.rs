//! Takes out of a listing's XML the keys that `object_store` cannot hold.
//!
//! It would fail the whole page for one of them, and take the directory marker `x/` for the object `x`.

use std::ops::Range;

use object_store::client::{HttpError, HttpRequest, HttpResponse};
use quick_xml::Reader;
use quick_xml::events::Event;

use crate::store::passed_over::{Obstacle, obstacle_in};

/// The keys that were taken out of a page. They travel in the response's extensions.
#[derive(Clone, Default)]
pub struct OddKeys(pub Vec<(Vec<u8>, Obstacle)>);

/// The elements that hold one object or one directory: first S3's and Google's, then Azure's.
const OBJECTS: [&[u8]; 2] = [b"Contents", b"Blob"];
const DIRECTORIES: [&[u8]; 2] = [b"CommonPrefixes", b"BlobPrefix"];
const NAMES: [&[u8]; 3] = [b"Key", b"Prefix", b"Name"];

pub fn is_requested_by(request: &HttpRequest) -> bool {
    let mut query = request.uri().query().unwrap_or_default().split('&');
    query.any(|pair| pair == "list-type=2" || pair == "comp=list")
}

pub async fn without_odd_keys(response: HttpResponse) -> Result<HttpResponse, HttpError> {
    let (mut head, body) = response.into_parts();
    let xml = body.bytes().await?;
    // `object_store` reports XML that does not parse.
    let Ok((kept, odd)) = sift(&xml) else {
        return Ok(HttpResponse::from_parts(head, xml.into()));
    };
    head.extensions.insert(odd);
    Ok(HttpResponse::from_parts(head, kept.into()))
}

fn sift(xml: &[u8]) -> quick_xml::Result<(Vec<u8>, OddKeys)> {
    let mut reader = Reader::from_reader(xml);
    let mut kept = Vec::with_capacity(xml.len());
    let mut odd = OddKeys::default();
    loop {
        let start = reader.buffer_position();
        let mut is_kept = true;
        match reader.read_event()? {
            Event::Eof => return Ok((kept, odd)),
            Event::Start(tag) => {
                let is_object = OBJECTS.contains(&tag.local_name().as_ref());
                let is_directory = DIRECTORIES.contains(&tag.local_name().as_ref());
                if is_object || is_directory {
                    let key = key_in(part(xml, reader.read_to_end(tag.name())?))?;
                    let is_marker = is_object && key.ends_with(b"/");
                    let obstacle = obstacle_in(key.strip_suffix(b"/").unwrap_or(&key));
                    is_kept = !is_marker && obstacle.is_none();
                    if !is_marker && let Some(obstacle) = obstacle {
                        odd.0.push((key, obstacle));
                    }
                }
            }
            _ => {}
        }
        if is_kept {
            kept.extend_from_slice(part(xml, start..reader.buffer_position()));
        }
    }
}

fn key_in(entry: &[u8]) -> quick_xml::Result<Vec<u8>> {
    let mut reader = Reader::from_reader(entry);
    loop {
        match reader.read_event()? {
            Event::Start(tag) if NAMES.contains(&tag.local_name().as_ref()) => {
                let text = part(entry, reader.read_to_end(tag.name())?);
                // Azure percent-encodes a name that XML cannot hold.
                let encoded = tag.try_get_attribute("Encoded")?;
                if encoded.is_some_and(|flag| flag.value.as_ref() == b"true") {
                    return Ok(percent_encoding::percent_decode(text).collect());
                }
                let with_references = std::str::from_utf8(text)
                    .ok()
                    .filter(|text| text.contains('&'));
                let Some(text) = with_references else {
                    return Ok(text.to_vec());
                };
                // S3 writes a NUL as a reference that XML forbids.
                let text = text.replace("&#x0;", "\0").replace("&#0;", "\0");
                return Ok(quick_xml::escape::unescape(&text)?
                    .into_owned()
                    .into_bytes());
            }
            Event::Eof => return Err(std::io::Error::other("an entry has no name").into()),
            _ => {}
        }
    }
}

fn part(xml: &[u8], span: Range<u64>) -> &[u8] {
    &xml[span.start as usize..span.end as usize]
}
