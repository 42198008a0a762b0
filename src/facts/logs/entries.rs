//! Joins each line with the stack trace that follows it.

use std::hash::BuildHasher;

use foldhash::{HashMap, quality::RandomState};

use super::{
    classify::{Class, Part, Severity, classify, shape},
    lines::{Line, Logs, Unread, is_base64, is_continuation},
    requests::{has_request_line, read_request},
    wordings::{Wording, Wordings},
};

const MAX_ENTRY_LINES: usize = 500;
/// Of one stream, so many lines can wait for the next page.
const MAX_UNFINISHED_LINES: usize = 1000;
/// Free text has a new shape on every line, so remembering more would only cost memory.
const MAX_SHAPES: usize = 7000;

/// A line, with the stack trace that follows it, as indexes into their page.
pub struct Entry {
    pub head: usize,
    pub rest: Vec<usize>,
    pub severity: Severity,
    pub status: u16,
    pub is_request: bool,
    pub wording: Wording,
    pub cause: Option<Wording>,
    opens_key: bool,
}

impl Entry {
    pub fn lines(&self) -> impl Iterator<Item = usize> {
        [self.head].into_iter().chain(self.rest.iter().copied())
    }
}

/// Classifies each shape once, which is what makes large logs quick.
#[derive(Default)]
pub struct Reader {
    pub wordings: Wordings,
    /// By the shape's hash.
    shapes: HashMap<u64, (Class, Wording)>,
    hasher: RandomState,
    buffer: String,
}

impl Reader {
    fn read(&mut self, line: &Line) -> (Class, Wording) {
        shape(&line.text, &mut self.buffer);
        let hash = self.hasher.hash_one(&self.buffer);
        if let Some(known) = self.shapes.get(&hash) {
            return *known;
        }
        let class = classify(&self.buffer);
        // In an access log the route matters, and the client's browser does not.
        let wording = if class.is_request
            && has_request_line(&self.buffer)
            && let Some(request) = read_request(&self.buffer)
        {
            self.wordings.of_route(class, &request.route)
        } else {
            self.wordings.of_shape(class, &self.buffer)
        };
        if self.shapes.len() == MAX_SHAPES {
            self.shapes.clear();
        }
        self.shapes.insert(hash, (class, wording));
        (class, wording)
    }
}

/// Python ends a trace with the exception's name, which need not look like one.
fn ends_traceback(entry: &Entry, line: &Line, previous: &Line, lines: &[Line]) -> bool {
    if !previous.text.starts_with("  ") {
        return false;
    }
    let name = line.text.split(':').next().unwrap_or_default();
    let is_name = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.contains(|letter: char| letter.is_ascii_lowercase())
        && !name.contains(' ');
    let has_python_frame = || entry.rest.iter().rev().take(3).any(|index| lines[*index].text.starts_with("  File \""));
    is_name && has_python_frame()
}

fn continues(entry: &Entry, class: Class, line: &Line, lines: &[Line]) -> bool {
    let previous = &lines[*entry.rest.last().unwrap_or(&entry.head)];
    // A key stays in one piece, so that redaction sees what it is.
    let inside_key = entry.opens_key && !previous.text.contains("-----END ") && entry.rest.len() < 120;
    if inside_key {
        return is_base64(line.text.trim()) || line.text.contains("-----END ");
    }
    let in_trace = class.part != Part::None && entry.severity >= Severity::Warn && class.severity < Severity::Fatal;
    let is_cause = class.part == Part::Cause && line.text.trim_start().starts_with("Caused by");
    let repeats_head = class.part == Part::Cause && line.text == lines[entry.head].text;
    let has_room = entry.rest.len() < MAX_ENTRY_LINES || is_cause;
    // A busy node can stall a process in the middle of a trace, but only an exception line could start a new one.
    let patience = if class.part == Part::Frame || is_cause { 10_000 } else { 1000 };
    let belongs = in_trace || is_cause || ends_traceback(entry, line, previous, lines);
    belongs && !repeats_head && has_room && line.time.duration_since(previous.time).as_millis() < patience
}

/// The entries of sorted `logs`.
pub fn entries(logs: &Logs, reader: &mut Reader) -> Vec<Entry> {
    let mut entries: Vec<Entry> = Vec::new();
    let mut open: Vec<Option<usize>> = vec![None; logs.streams.len()];
    for (index, line) in logs.lines.iter().enumerate() {
        let (class, wording) = reader.read(line);
        match open[line.stream].map(|at| &mut entries[at]).filter(|entry| continues(entry, class, line, &logs.lines)) {
            Some(entry) => {
                entry.rest.push(index);
                entry.severity = entry.severity.max(class.severity);
                entry.cause = if class.part == Part::Cause { Some(wording) } else { entry.cause };
            }
            None if line.text.is_empty() => {}
            None => {
                open[line.stream] = Some(entries.len());
                entries.push(Entry {
                    head: index,
                    rest: Vec::new(),
                    severity: class.severity,
                    status: class.status,
                    is_request: class.is_request,
                    wording,
                    cause: None,
                    opens_key: class.opens_key,
                });
            }
        }
    }
    entries
}

/// Whether `line` surely belongs to nothing before it, neither for redaction nor as part of a trace or a key.
fn starts_afresh(previous: &Line, line: &Line) -> bool {
    let is_of_key = is_base64(line.text.trim()) || line.text.contains("-----END ");
    if is_of_key || is_continuation(&line.text) || previous.text.starts_with("  ") {
        return false;
    }
    let mut its_shape = String::new();
    shape(&line.text, &mut its_shape);
    classify(&its_shape).part == Part::None
}

/// Takes from a sorted page the lines that may belong together with those that are still `unread`.
pub fn take_unfinished(page: &mut Logs, unread: Unread) -> Vec<Line> {
    let mut streams = vec![Vec::new(); page.streams.len()];
    page.lines.iter().enumerate().for_each(|(index, line)| streams[line.stream].push(index));
    let mut is_unfinished = vec![false; page.lines.len()];
    for own in streams {
        let is_start = |place: &usize| starts_afresh(&page.lines[own[*place - 1]], &page.lines[own[*place]]);
        let reach = own.len().min(MAX_UNFINISHED_LINES);
        let unfinished = match unread {
            Unread::Nothing => 0..0,
            Unread::Older => 0..(1..reach).find(is_start).unwrap_or(reach),
            Unread::Newer => (own.len() - reach + 1..own.len()).rfind(is_start).unwrap_or(own.len() - reach)..own.len(),
        };
        own[unfinished].iter().for_each(|index| is_unfinished[*index] = true);
    }
    let mut is_unfinished = is_unfinished.into_iter();
    page.lines.extract_if(.., |_| is_unfinished.next() == Some(true)).collect()
}

/// Drops every entry below `least`. Stack traces stay with their first line.
pub fn at_least(logs: &mut Logs, least: Severity) {
    let mut keep = vec![false; logs.lines.len()];
    for entry in entries(logs, &mut Reader::default()).iter().filter(|entry| entry.severity >= least) {
        entry.lines().for_each(|index| keep[index] = true);
    }
    let mut keep = keep.into_iter();
    logs.lines.retain(|_| keep.next() == Some(true));
}
