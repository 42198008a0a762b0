//! Lines as they were read.

use std::sync::LazyLock;

use jiff::Timestamp;
use regex::bytes::Regex;
use serde::{Deserialize, Serialize};

use crate::text::{cut, pattern};

/// Longer lines are cut as they are read. Far less is ever shown, so a secret that this cut splits is not.
pub const MAX_LINE_BYTES: usize = 16 * 1024;

/// A server on a Unix socket has no client's address with which to start a line of its access log.
static CLIENTLESS_REQUEST: LazyLock<Regex> = LazyLock::new(|| pattern(r"^-? - \S+ \[\d\d/\w{3}/\d{4}:"));

/// Where lines came from.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq, Serialize)]
pub struct Stream {
    pub pod: String,
    pub container: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line {
    pub time: Timestamp,
    /// An index into [`Logs::streams`].
    pub stream: usize,
    pub text: String,
}

/// Lines from any number of streams.
#[derive(Debug, Default)]
pub struct Logs {
    pub streams: Vec<Stream>,
    pub lines: Vec<Line>,
    pub bytes: usize,
}

/// What is still to come of a log after one of its pages. A store gives the newest first, and a kubelet the oldest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unread {
    Nothing,
    Older,
    Newer,
}

impl Logs {
    /// The index of this stream, which is added if it is new.
    pub fn stream(&mut self, pod: &str, container: &str) -> usize {
        self.streams.iter().rposition(|known| known.pod == pod && known.container == container).unwrap_or_else(|| {
            self.streams.push(Stream { pod: pod.to_owned(), container: container.to_owned() });
            self.streams.len() - 1
        })
    }

    pub fn push(&mut self, time: Timestamp, stream: usize, text: &str) {
        let text = cut::head(text.trim_end(), MAX_LINE_BYTES);
        self.bytes += text.len();
        self.lines.push(Line { time, stream, text });
    }

    /// Adds the lines of `other` after its own.
    pub fn append(&mut self, other: Self) {
        let places: Vec<_> = other.streams.iter().map(|stream| self.stream(&stream.pod, &stream.container)).collect();
        self.lines.extend(other.lines.into_iter().map(|line| Line { stream: places[line.stream], ..line }));
        self.bytes += other.bytes;
    }

    /// Drops the other streams, with their lines.
    pub fn retain_streams(&mut self, is_kept: impl Fn(&Stream) -> bool) {
        let mut places = Vec::new();
        for stream in std::mem::take(&mut self.streams) {
            let is_kept = is_kept(&stream);
            places.push(is_kept.then_some(self.streams.len()));
            if is_kept {
                self.streams.push(stream);
            }
        }
        self.lines.retain_mut(|line| {
            let Some(place) = places[line.stream] else { return false };
            line.stream = place;
            true
        });
    }

    /// Oldest first; lines of one moment keep their order.
    pub fn sort(&mut self) {
        self.lines.sort_by_key(|line| line.time);
    }
}

/// Whether a line may take its meaning from those before it.
pub fn is_continuation(text: &str) -> bool {
    if text.starts_with([' ', '\t', '"', '-']) {
        return !CLIENTLESS_REQUEST.is_match(text.as_bytes());
    }
    text.starts_with("value") || (text.len() >= 4 && is_base64(text))
}

pub(super) fn is_base64(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
}
