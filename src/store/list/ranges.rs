//! Lists a bucket as several ranges of keys, side by side.
//!
//! A listing starts as one range. A *probe* asks for a few keys after a guessed text. Its last key then ends the range
//! that it lies in, and its page token starts a new one. Each range follows page tokens until it meets its end, so the
//! ranges join up into the store's own listing, even if the store ignores, refuses or misreads `start-after`.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use futures::StreamExt;
use futures::future::RemoteHandle;
use futures::stream::FuturesUnordered;
use object_store::ObjectMeta;
use object_store::list::{PaginatedListOptions, PaginatedListResult, PaginatedListStore};
use object_store::path::Path;

use super::cuts::{are_in_order, cuts_past, is_before};
use super::{Depth, Found};
use crate::error::{Error, Result};
use crate::store::client::OddKeys;
use crate::store::{Obstacle, Store};

/// Each holds one page.
const CONCURRENT_REQUESTS: usize = 16;
const PAGES_BEFORE_PROBING: usize = 2;
/// After these, it takes two pages to earn a probe.
const FIRST_PROBES: usize = 16;
const PROBES_IN_A_RANGE: usize = 2;
/// More than one, since directory markers count and are left out.
const KEYS_IN_A_PROBE: usize = 4;

#[derive(Default)]
struct Range {
    /// Of the page that is on its way.
    token: Option<String>,
    /// The last key that was visited.
    position: String,
    /// Its last key. `None` if it goes on to the end of the listing.
    end: Option<String>,
    /// A page went past `end` without it, and yet it exists.
    has_missed_end: bool,
    /// What is left to probe, the nearest first.
    cuts: Vec<String>,
    /// A probe has shown that few keys, or none, lie between this and `end`.
    ceiling: Option<String>,
}

impl Range {
    fn surrounds(&self, key: &str) -> bool {
        is_before(&self.position, key) && self.end.as_ref().is_none_or(|end| is_before(key, end))
    }

    fn keep_cuts_below_ceiling(&mut self) {
        if let Some(ceiling) = &self.ceiling {
            self.cuts.retain(|cut| cut < ceiling);
        }
    }
}

enum Purpose {
    /// The next page of the range that is filed under this number.
    Page(usize),
    Probe(String),
}

type Answer = (Purpose, object_store::Result<PaginatedListResult>);

pub(super) struct Ranges<'a> {
    store: &'a Store,
    bucket: &'a Arc<dyn PaginatedListStore>,
    prefix: &'a Path,
    directory: Option<String>,
    depth: Depth,
    /// Those that are not finished. Each has one request on its way.
    ranges: BTreeMap<usize, Range>,
    pages_asked_for: usize,
    requests: FuturesUnordered<RemoteHandle<Answer>>,
    may_probe: bool,
    pages: usize,
    probes: usize,
    /// The pages of two ranges can overlap, and these have no place among a page's other keys.
    odd_keys: BTreeMap<Vec<u8>, Obstacle>,
}

impl<'a> Ranges<'a> {
    pub fn new(
        store: &'a Store,
        bucket: &'a Arc<dyn PaginatedListStore>,
        prefix: &'a Path,
        depth: Depth,
    ) -> Self {
        Self {
            store,
            bucket,
            prefix,
            directory: (!prefix.is_root()).then(|| format!("{prefix}/")),
            depth,
            ranges: BTreeMap::new(),
            pages_asked_for: 0,
            requests: FuturesUnordered::new(),
            may_probe: depth == Depth::All,
            pages: 0,
            probes: 0,
            odd_keys: BTreeMap::new(),
        }
    }

    pub async fn visit_all(mut self, mut visit: impl FnMut(Found) -> Result<()>) -> Result<()> {
        self.go_on_with(Range::default());
        // Nothing waits for a probe.
        while !self.ranges.is_empty()
            && let Some((purpose, mut answer)) = self.requests.next().await
        {
            if let Ok(page) = &mut answer {
                let odd: OddKeys = page.result.extensions.remove().unwrap_or_default();
                self.odd_keys.extend(odd.0);
                page.page_token.take_if(|token| token.is_empty());
            }
            match (purpose, answer) {
                (Purpose::Page(number), Ok(page)) => {
                    self.take_page(number, page, &mut visit).await?
                }
                (Purpose::Page(_), Err(cause)) => {
                    return Err(self.store.failure(self.prefix, &cause));
                }
                (Purpose::Probe(cut), Ok(page)) => self.take_probe(cut, page),
                (Purpose::Probe(_), Err(_)) => self.may_probe = false,
            }
            self.send_probes();
        }
        self.odd_keys
            .into_iter()
            .try_for_each(|(key, obstacle)| visit(Found::Odd(key, obstacle)))
    }

    fn send(&mut self, purpose: Purpose, options: PaginatedListOptions) {
        let (bucket, directory) = (self.bucket.clone(), self.directory.clone());
        let request = async move {
            let answer = bucket.list_paginated(directory.as_deref(), options).await;
            (purpose, answer)
        };
        self.requests.push(self.store.in_background(request));
    }

    fn go_on_with(&mut self, range: Range) {
        let options = PaginatedListOptions {
            delimiter: (self.depth == Depth::Children).then_some("/".into()),
            page_token: range.token.clone(),
            ..Default::default()
        };
        self.pages_asked_for += 1;
        self.ranges.insert(self.pages_asked_for, range);
        self.send(Purpose::Page(self.pages_asked_for), options);
    }

    async fn take_page(
        &mut self,
        number: usize,
        page: PaginatedListResult,
        mut visit: impl FnMut(Found) -> Result<()>,
    ) -> Result<()> {
        let range = self.ranges.remove(&number);
        let mut range = range.ok_or_else(|| Error::internal("a page came for no range"))?;
        let (mut objects, mut next) = (page.result.objects, page.page_token);
        if next.is_some() && next == range.token {
            return Err(self.failure("the store sent the same page of its listing again"));
        }
        self.pages += 1;
        self.may_probe &= are_in_order(objects.iter().map(key_of));

        if let Some(end) = &range.end {
            let is_past_end = |object: &ObjectMeta| is_before(end, key_of(object));
            if let Some(at) = objects.iter().position(|object| key_of(object) == end) {
                objects.truncate(at + 1);
                next = None;
            } else if range.has_missed_end && next.is_none() {
                return Err(self.failure("the store's listing changed its order"));
            } else if !range.has_missed_end
                && (next.is_none() || objects.last().is_some_and(is_past_end))
            {
                // Either the key is newer than this page, or the store has an order of its own.
                if self.is_listed(end).await? {
                    range.has_missed_end = true;
                    self.go_on_with(range);
                    return Ok(());
                }
                objects.retain(|object| !is_past_end(object));
                next = None;
            }
        }

        if next.is_some() {
            if let (Some(first), Some(last)) = (objects.first(), objects.last()) {
                let root = self.directory.as_ref().map_or(0, String::len);
                range.position = key_of(last).into();
                range.cuts = cuts_past(key_of(first), key_of(last), root);
                range.keep_cuts_below_ceiling();
            }
            range.token = next;
            self.go_on_with(range);
        }
        let directories = page.result.common_prefixes.into_iter();
        let mut found =
            (objects.into_iter().map(Found::Object)).chain(directories.map(Found::Directory));
        found.try_for_each(&mut visit)
    }

    async fn is_listed(&self, key: &str) -> Result<bool> {
        let request = self.bucket.list_paginated(Some(key), Default::default());
        let page = self.store.bounded(self.prefix, request).await?;
        Ok(page
            .result
            .objects
            .iter()
            .any(|object| key_of(object) == key))
    }

    fn send_probes(&mut self) {
        if !self.may_probe || self.pages < PAGES_BEFORE_PROBING {
            return;
        }
        loop {
            let earned = (FIRST_PROBES + self.pages / 2).saturating_sub(self.probes);
            let idle = CONCURRENT_REQUESTS.saturating_sub(self.requests.len());
            let widest = self
                .ranges
                .values_mut()
                .max_by_key(|range| range.cuts.len());
            let Some(range) = widest.filter(|range| !range.cuts.is_empty()) else {
                return;
            };
            let count = PROBES_IN_A_RANGE
                .min(range.cuts.len())
                .min(earned)
                .min(idle);
            if count == 0 {
                return;
            }
            // Its next page brings new ones.
            let cuts = std::mem::take(&mut range.cuts);
            for share in 1..=count {
                let cut = &cuts[cuts.len() * share / (count + 1)];
                let options = PaginatedListOptions {
                    offset: Some(cut.clone()),
                    max_keys: Some(KEYS_IN_A_PROBE),
                    ..Default::default()
                };
                self.probes += 1;
                self.send(Purpose::Probe(cut.clone()), options);
            }
        }
    }

    fn take_probe(&mut self, cut: String, page: PaginatedListResult) {
        let key = page.result.objects.last().map(key_of);
        let was_cut_ignored = key.is_some_and(|key| is_before(key, &cut));
        self.may_probe &= !was_cut_ignored;
        let mut ranges = self.ranges.values_mut();
        let Some(range) = ranges.find(|range| self.may_probe && range.surrounds(&cut)) else {
            return;
        };
        let old_ceiling = range.ceiling.clone();
        if old_ceiling.as_ref().is_none_or(|ceiling| cut < *ceiling) {
            range.ceiling = Some(cut);
            range.keep_cuts_below_ceiling();
        }
        if let Some(key) = key.filter(|key| range.surrounds(key) && !range.has_missed_end)
            && page.page_token.is_some()
        {
            let rest = Range {
                token: page.page_token,
                position: key.into(),
                end: range.end.replace(key.into()),
                ceiling: old_ceiling,
                ..Range::default()
            };
            self.go_on_with(rest);
        }
    }

    fn failure(&self, problem: &str) -> Error {
        self.store.failure(self.prefix, &io::Error::other(problem))
    }
}

fn key_of(object: &ObjectMeta) -> &str {
    object.location.as_ref()
}
