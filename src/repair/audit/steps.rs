//! Steps as an audit entry stores them: within its own JSON, or compressed in parts beside it.

use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::repair::step::{Origin, Status, Step};

/// Every verify reads each audit value whole, so one holds steps of about this size, before compression.
const PART_BYTES: usize = 256 << 10;
/// What a step takes in JSON besides its key and images.
const STEP_BYTES: usize = 80;
/// Only a damaged part unpacks to more.
const MOST_UNPACKED_BYTES: u64 = 1 << 30;
const COMPRESSION_LEVEL: i32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct RecordedSteps {
    pub origins: Vec<Origin>,
    pub steps: Vec<RecordedStep>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct RecordedStep {
    /// A position in `origins`.
    origin: usize,
    /// Hex.
    key: Option<String>,
    object: Option<String>,
    /// Base64, or null where the key does not exist. These names are redacted wherever an entry is shown.
    before_image: Option<String>,
    after_image: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Part {
    /// The JSON of [`RecordedSteps`], in Zstandard and then Base64. This name is redacted too.
    packed_steps: String,
}

/// The steps of each part. There is at least one.
pub(super) fn split(steps: &[Step]) -> Vec<&[Step]> {
    let mut parts = Vec::new();
    let (mut start, mut bytes) = (0, 0);
    for (position, step) in steps.iter().enumerate() {
        if bytes >= PART_BYTES {
            parts.push(&steps[start..position]);
            (start, bytes) = (position, 0);
        }
        let stored = [&step.key, &step.before, &step.after].into_iter().flatten();
        bytes += STEP_BYTES + stored.map(Vec::len).sum::<usize>();
    }
    parts.push(&steps[start..]);
    parts
}

impl RecordedSteps {
    pub fn of(steps: &[Step]) -> Self {
        let mut recorded = Self::default();
        let mut positions = HashMap::new();
        for step in steps {
            let origin = *positions
                .entry(Arc::as_ptr(&step.origin))
                .or_insert_with(|| {
                    recorded.origins.push((*step.origin).clone());
                    recorded.origins.len() - 1
                });
            recorded.steps.push(RecordedStep {
                origin,
                key: step.key.as_ref().map(hex::encode),
                object: step.object.clone(),
                before_image: step.before.as_ref().map(|image| STANDARD.encode(image)),
                after_image: step.after.as_ref().map(|image| STANDARD.encode(image)),
            });
        }
        recorded
    }

    /// The JSON of a part.
    pub fn pack(&self) -> Result<String> {
        let pack = || -> std::io::Result<String> {
            let mut compressor = zstd::bulk::Compressor::new(COMPRESSION_LEVEL)?;
            compressor.include_checksum(true)?;
            let packed_steps = STANDARD.encode(compressor.compress(&serde_json::to_vec(self)?)?);
            Ok(serde_json::to_string(&Part { packed_steps })?)
        };
        pack().map_err(|cause| Error::internal(cause))
    }

    /// `None` if the part is damaged.
    pub fn unpack(part: &str) -> Option<Self> {
        let Part { packed_steps } = serde_json::from_str(part).ok()?;
        let compressed = STANDARD.decode(packed_steps).ok()?;
        let decoder = zstd::Decoder::with_buffer(compressed.as_slice()).ok()?;
        let mut json = Vec::new();
        let mut bounded = decoder.take(MOST_UNPACKED_BYTES);
        bounded.read_to_end(&mut json).ok()?;
        serde_json::from_slice(&json).ok()
    }
}

/// `None` if one is damaged.
pub(super) fn decode(origins: &[Origin], steps: &[RecordedStep]) -> Option<Vec<Step>> {
    let origins: Vec<_> = origins.iter().cloned().map(Arc::new).collect();
    steps.iter().map(|step| step.decode(&origins)).collect()
}

impl RecordedStep {
    fn decode(&self, origins: &[Arc<Origin>]) -> Option<Step> {
        let mut step = Step::proposed(origins.get(self.origin)?.clone());
        step.status = Status::Applied;
        step.object = self.object.clone();
        if let Some(key) = self.key.as_ref().filter(|key| !key.is_empty()) {
            step.key = Some(hex::decode(key).ok()?);
        }
        if let Some(image) = &self.before_image {
            step.before = Some(STANDARD.decode(image).ok()?);
        }
        if let Some(image) = &self.after_image {
            step.after = Some(STANDARD.decode(image).ok()?);
        }
        Some(step)
    }
}
