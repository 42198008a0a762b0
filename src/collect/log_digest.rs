//! Digests a log page by page. Each page's lines are dropped, but for those that may be shown.

use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;

use super::log_patterns::describe;
use crate::{
    api::{Runbook, RunbookSpec},
    facts::{
        Grouper, Line, LogFacts, Logs, RawLine, Severity, Stream, Unread, Workload, at_least, is_continuation,
        take_unfinished,
    },
    redact::Redactor,
    text::clock::Range,
};

/// What is known of a log beside its lines, and what is wanted of it.
#[derive(Clone, Default)]
pub struct LogSetting {
    /// When its workload was created.
    pub created: Option<Timestamp>,
    /// Lines that hold one of these, in any letter case, are known noise.
    pub ignore: Vec<String>,
    /// Only lines with this text count, in any letter case.
    pub contains: Option<String>,
    /// Only entries of this level or above count.
    pub level: Option<Severity>,
    /// Set for this many of the newest lines, in place of patterns.
    pub raw: Option<usize>,
}

impl LogSetting {
    /// A Runbook that names no workloads holds for the whole namespace.
    pub fn of(workload: Option<&Workload>, runbooks: &[Arc<Runbook>]) -> Self {
        let Some(workload) = workload else { return Self::default() };
        let applies = |spec: &&RunbookSpec| {
            let wanted = &spec.r#match;
            wanted.workloads.is_empty()
                || wanted.workload_names().any(|name| name.eq_ignore_ascii_case(&workload.id.name))
        };
        let phrases = runbooks.iter().map(|runbook| &runbook.spec).filter(applies).flat_map(|spec| &spec.ignore);
        let ignore = phrases.map(|phrase| phrase.trim().to_owned()).filter(|phrase| !phrase.is_empty()).collect();
        Self { created: Some(workload.created), ignore, ..Self::default() }
    }
}

/// What the pages of one log have said so far.
pub struct LogDigest<'a> {
    setting: LogSetting,
    redactor: &'a Redactor,
    /// All streams, and the lines that wait for the next page, where their trace or document may go on.
    unfinished: Logs,
    grouper: Grouper,
    /// Oldest first. Only where raw lines are wanted.
    newest: Vec<Line>,
    bytes: usize,
    lines_read: usize,
    lines: usize,
    garbled_lines: usize,
    written: Option<Range>,
}

impl<'a> LogDigest<'a> {
    pub fn new(setting: LogSetting, redactor: &'a Redactor) -> Self {
        Self {
            grouper: Grouper::new(setting.created, &setting.ignore),
            setting,
            redactor,
            unfinished: Logs::default(),
            newest: Vec::new(),
            bytes: 0,
            lines_read: 0,
            lines: 0,
            garbled_lines: 0,
            written: None,
        }
    }

    /// How much it has been given.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Pages come in time order, or in its reverse.
    pub fn add(&mut self, page: Logs, unread: Unread) {
        self.bytes += page.bytes;
        let mut logs = std::mem::take(&mut self.unfinished);
        logs.append(page);
        logs.sort();
        redact_blocks(&mut logs, self.redactor);
        self.unfinished = Logs { lines: take_unfinished(&mut logs, unread), streams: logs.streams.clone(), bytes: 0 };
        // A search matches redacted lines: otherwise it could spell out a secret, letter by letter.
        if let Some(needle) = self.setting.contains.as_ref().map(|text| text.to_lowercase()) {
            let holds = |text: &str| text.to_lowercase().contains(&needle);
            logs.lines.retain(|line| holds(&line.text) && holds(&self.redactor.text(&line.text)));
        }
        self.lines_read += logs.lines.len();
        if let Some(level) = self.setting.level {
            at_least(&mut logs, level);
        }
        self.count(&logs.lines);
        let Some(limit) = self.setting.raw else { return self.grouper.add(logs) };
        self.newest.append(&mut logs.lines);
        self.newest.sort_by_key(|line| line.time);
        self.newest.drain(..self.newest.len().saturating_sub(limit));
    }

    fn count(&mut self, lines: &[Line]) {
        let (Some(first), Some(last)) = (lines.first(), lines.last()) else { return };
        let known = self.written.unwrap_or(Range { start: first.time, end: last.time });
        self.written = Some(Range { start: known.start.min(first.time), end: known.end.max(last.time) });
        self.lines += lines.len();
        let is_garbled = |line: &&Line| !line.text.is_ascii() && line.text.contains(char::REPLACEMENT_CHARACTER);
        self.garbled_lines += lines.iter().filter(is_garbled).count();
    }

    /// Fills in what the log says. `facts.range` must be set.
    pub fn finish(mut self, facts: &mut LogFacts) {
        if !self.unfinished.lines.is_empty() {
            self.add(Logs::default(), Unread::Nothing);
        }
        facts.streams = self.unfinished.streams;
        (facts.lines_read, facts.lines) = (self.lines_read, self.lines);
        (facts.garbled_lines, facts.written) = (self.garbled_lines, self.written);
        match self.setting.raw {
            Some(_) => facts.raw = Some(folded(&self.newest, &facts.streams, self.redactor)),
            None => describe(&self.grouper.finish(), self.redactor, facts),
        }
    }
}

/// Redacts what spans lines, such as a printed YAML document or key, before filters and patterns take them apart.
pub fn redact_blocks(logs: &mut Logs, redactor: &Redactor) {
    let mut open = vec![Vec::new(); logs.streams.len()];
    for index in 0..logs.lines.len() {
        let block = &mut open[logs.lines[index].stream];
        let text = &logs.lines[index].text;
        if !text.is_empty() && !is_continuation(text) {
            redact_together(logs, block, redactor);
            block.clear();
        }
        block.push(index);
    }
    open.iter().for_each(|block| redact_together(logs, block, redactor));
}

fn redact_together(logs: &mut Logs, block: &[usize], redactor: &Redactor) {
    // No secret reaches into the frames of a Java trace, which can be most of a log.
    let is_frame = |index: &usize| ["\tat ", "\t... "].iter().any(|start| logs.lines[*index].text.starts_with(start));
    if !block.iter().skip(1).all(is_frame) {
        let whole = redactor.text(&block.iter().map(|index| &*logs.lines[*index].text).join("\n"));
        // A secret of many lines becomes one mark, which leaves the last lines empty.
        let mut parts = whole.splitn(block.len(), '\n');
        block.iter().for_each(|index| parts.next().unwrap_or_default().clone_into(&mut logs.lines[*index].text));
    }
}

/// Redacted, with repeats folded.
fn folded(lines: &[Line], streams: &[Stream], redactor: &Redactor) -> Vec<RawLine> {
    let runs = lines.chunk_by(|a, b| a.stream == b.stream && a.text == b.text);
    runs.map(|run| RawLine {
        time: run[0].time,
        stream: streams[run[0].stream].clone(),
        text: redactor.text(&run[0].text),
        count: run.len(),
    })
    .collect()
}

#[cfg(test)]
mod tests;
