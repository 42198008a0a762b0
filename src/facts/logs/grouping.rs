//! Folds the entries of a log into groups, page by page. Of most entries only the time is kept.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet, hash_map},
    net::IpAddr,
    sync::Arc,
};

use foldhash::fast::RandomState;
use itertools::Itertools;
use jiff::Timestamp;
use regex::{Regex, RegexBuilder};

use super::{
    classify::Severity,
    entries::{Entry, Reader, entries},
    lines::{Line, Logs},
    numbers::{Sample, samples},
    served::{Served, ServedLog},
    wordings::{Wording, Wordings},
};

/// Past this, the least severe and the most common are counted and not kept.
const MAX_GROUPS: usize = 1000;
/// Of all the entries that are kept whole. Only a log of very long lines or traces comes near it.
const MAX_EXAMPLE_BYTES: usize = 16 << 20;
/// A pause this long across a workload's creation parts its lines from those of an earlier one of its name.
const BETWEEN_LIVES_SECONDS: i64 = 60;

/// An entry that is kept whole. It is not redacted.
#[derive(Clone, Debug)]
pub struct Example {
    pub time: Timestamp,
    /// How many lines were read before it. This orders the entries of one moment.
    number: usize,
    pub stream: usize,
    pub severity: Severity,
    pub status: u16,
    pub text: Arc<str>,
    head_bytes: usize,
}

impl Example {
    /// Its text without the stack trace.
    pub fn head(&self) -> &str {
        &self.text[..self.head_bytes]
    }

    fn place(&self) -> (Timestamp, usize) {
        (self.time, self.number)
    }
}

/// Entries that say the same thing.
pub struct Group {
    /// When each entry began.
    pub times: Vec<Timestamp>,
    pub is_request: bool,
    /// A Runbook calls it known noise.
    pub is_ignored: bool,
    pub first: Example,
    pub last: Example,
    /// Each stream that has it, with the time of its latest entry there.
    pub streams: BTreeMap<usize, Timestamp>,
    pub samples: Vec<Sample>,
}

/// What the entries of a group have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    wording: Wording,
    cause: Option<Wording>,
    is_request: bool,
    is_ignored: bool,
    is_before_creation: bool,
}

/// A whole log. Every list of times is in order.
pub struct Grouped {
    /// In order of first appearance.
    pub groups: Vec<Group>,
    pub groups_left_out: usize,
    /// These three are of the present workload only.
    pub times: Vec<Timestamp>,
    pub served: Vec<Served>,
    pub clients: Vec<IpAddr>,
    /// When each stream's first line was written.
    pub stream_starts: Vec<Timestamp>,
}

#[derive(Default)]
pub struct Grouper {
    created: Option<Timestamp>,
    ignore: Option<Regex>,
    reader: Reader,
    groups: HashMap<Key, Group>,
    groups_left_out: usize,
    /// Of every line.
    times: Vec<Timestamp>,
    served: ServedLog,
    stream_starts: Vec<Timestamp>,
}

impl Key {
    fn with_leaders(self, wordings: &Wordings) -> Self {
        Self { wording: wordings.leader(self.wording), cause: self.cause.map(|cause| wordings.leader(cause)), ..self }
    }
}

impl Group {
    fn absorb(&mut self, other: Self) {
        self.times.extend(other.times);
        self.samples.extend(other.samples);
        for (stream, time) in other.streams {
            let latest = self.streams.entry(stream).or_insert(time);
            *latest = time.max(*latest);
        }
        if other.first.place() < self.first.place() {
            self.first = other.first;
        }
        if other.last.place() > self.last.place() {
            self.last = other.last;
        }
    }

    fn example_bytes(&self) -> usize {
        self.first.text.len() + if self.times.len() > 1 { self.last.text.len() } else { 0 }
    }

    /// The least comes first. The commonest say what the program does, and the rarest what went wrong.
    fn rank(&self, all_lines: usize) -> impl Ord + use<> {
        let is_common = self.times.len() * 100 > all_lines;
        (!is_common, Reverse(self.first.severity), self.times.len(), self.first.number)
    }
}

fn join(groups: &mut HashMap<Key, Group>, key: Key, group: Group) {
    match groups.entry(key) {
        hash_map::Entry::Occupied(known) => known.into_mut().absorb(group),
        hash_map::Entry::Vacant(place) => drop(place.insert(group)),
    }
}

/// Joins the groups that have one key after the change.
fn regroup(groups: &mut HashMap<Key, Group>, changed: impl Fn(Key) -> Key) {
    let moving: Vec<_> = groups.extract_if(|key, _| changed(*key) != *key).collect();
    for (key, group) in moving.into_iter().sorted_by_key(|(_, group)| group.first.place()) {
        join(groups, changed(key), group);
    }
}

impl Grouper {
    /// Entries that hold one of `ignore`, and those of a workload before the one `created` then, are kept apart.
    pub fn new(created: Option<Timestamp>, ignore: &[String]) -> Self {
        let phrases = ignore.iter().map(|phrase| regex::escape(phrase)).join("|");
        let in_any_case = || RegexBuilder::new(&phrases).case_insensitive(true).build().ok();
        Self { created, ignore: if ignore.is_empty() { None } else { in_any_case() }, ..Self::default() }
    }

    /// Takes a sorted page. All pages must number their streams alike.
    pub fn add(&mut self, page: Logs) {
        let entries = entries(&page, &mut self.reader);
        // Wordings that earlier pages kept apart may have turned out to be alike.
        regroup(&mut self.groups, |key| key.with_leaders(&self.reader.wordings));
        let alike =
            entries.iter().into_group_map_by_with_hasher(|entry| self.key(entry, &page.lines), RandomState::default());
        for (key, own) in &alike {
            let group = self.group(*key, own, &page.lines);
            join(&mut self.groups, *key, group);
        }
        self.times.extend(page.lines.iter().map(|line| line.time));
        self.leave_out_the_least_telling();
        for (key, own) in alike.iter().filter(|(key, _)| !key.is_request) {
            if let Some(group) = self.groups.get_mut(key) {
                let heads: Vec<_> = own.iter().map(|entry| &page.lines[entry.head]).collect();
                group.samples.extend(samples(&heads, group.times.len()));
            }
        }
        self.stream_starts.resize(page.streams.len(), Timestamp::MAX);
        for line in &page.lines {
            self.stream_starts[line.stream] = line.time.min(self.stream_starts[line.stream]);
        }
        let mut requests = entries.iter().filter(|entry| entry.is_request).map(|entry| entry.head).peekable();
        let lines = page.lines.into_iter().enumerate().filter(|(index, _)| requests.next_if_eq(index).is_some());
        self.served.add(lines.map(|(_, line)| line));
    }

    fn key(&self, entry: &Entry, lines: &[Line]) -> Key {
        let holds = |phrases: &Regex| entry.lines().any(|index| phrases.is_match(&lines[index].text));
        Key {
            wording: entry.wording,
            cause: entry.cause,
            is_request: entry.is_request,
            is_ignored: self.ignore.iter().any(holds),
            is_before_creation: self.created.is_some_and(|created| lines[entry.head].time < created),
        }
        .with_leaders(&self.reader.wordings)
    }

    fn group(&self, key: Key, entries: &[&Entry], lines: &[Line]) -> Group {
        let example = |entry: &Entry| {
            let head = &lines[entry.head];
            Example {
                time: head.time,
                number: self.times.len() + entry.head,
                stream: head.stream,
                severity: entry.severity,
                status: entry.status,
                text: if entry.rest.is_empty() {
                    head.text.as_str().into()
                } else {
                    entry.lines().map(|index| &lines[index].text).join("\n").into()
                },
                head_bytes: head.text.len(),
            }
        };
        let first = example(entries[0]);
        let last = if entries.len() == 1 { first.clone() } else { example(entries[entries.len() - 1]) };
        let (mut times, mut streams) = (Vec::with_capacity(entries.len()), BTreeMap::new());
        for head in entries.iter().map(|entry| &lines[entry.head]) {
            times.push(head.time);
            streams.insert(head.stream, head.time);
        }
        Group {
            times,
            is_request: key.is_request,
            is_ignored: key.is_ignored,
            first,
            last,
            streams,
            samples: Vec::new(),
        }
    }

    /// Keeps the groups that would be shown if the log ended here, and the largest, which may yet become common.
    fn leave_out_the_least_telling(&mut self) {
        let bytes: usize = self.groups.values().map(Group::example_bytes).sum();
        if self.groups.len() <= 2 * MAX_GROUPS && bytes <= MAX_EXAMPLE_BYTES {
            return;
        }
        let best = self.groups.values().k_smallest_relaxed_by_key(MAX_GROUPS, |group| group.rank(self.times.len()));
        let repeated = self.groups.values().filter(|group| group.times.len() > 1);
        let largest =
            repeated.k_smallest_relaxed_by_key(MAX_GROUPS, |group| (Reverse(group.times.len()), group.first.number));
        let (mut kept, mut room) = (HashSet::new(), MAX_EXAMPLE_BYTES);
        for group in best.chain(largest) {
            if group.example_bytes() <= room && kept.insert(group.first.number) {
                room -= group.example_bytes();
            }
        }
        self.groups_left_out += self.groups.len() - kept.len();
        self.groups.retain(|_, group| kept.contains(&group.first.number));
        self.groups.shrink_to_fit();
    }

    /// The index of the first of the sorted times that is of the present workload.
    fn start_of_life(&self) -> usize {
        let first = self.created.map_or(0, |created| self.times.partition_point(|time| *time < created));
        match self.times.get(first.saturating_sub(1)..=first) {
            Some([before, after]) if after.as_second() - before.as_second() > BETWEEN_LIVES_SECONDS => first,
            _ => 0,
        }
    }

    pub fn finish(mut self) -> Grouped {
        self.times.sort();
        let start = self.start_of_life();
        if start == 0 {
            regroup(&mut self.groups, |key| Key { is_before_creation: false, ..key });
        }
        let groups_left_out = self.groups_left_out + self.groups.len().saturating_sub(MAX_GROUPS);
        let best =
            self.groups.into_values().k_smallest_relaxed_by_key(MAX_GROUPS, |group| group.rank(self.times.len()));
        let mut groups: Vec<_> = best.sorted_by_key(|group| group.first.place()).collect();
        for group in &mut groups {
            group.times.sort();
            group.samples.sort_by_key(|sample| sample.time);
        }
        self.times.drain(..start);
        let (served, clients) = self.served.since(self.times.first().copied().unwrap_or_default());
        Grouped { groups, groups_left_out, times: self.times, served, clients, stream_starts: self.stream_starts }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_entries_are_kept_only_as_far_as_they_fit_and_the_gravest_first() {
        let (mut grouper, padding) = (Grouper::default(), "-".repeat(16_000));
        for page in 0..4 {
            let mut logs = Logs::default();
            let stream = logs.stream("api-0", "app");
            for number in page * 200..(page + 1) * 200 {
                let word: String = format!("{number}").bytes().map(|digit| char::from(digit - b'0' + b'a')).collect();
                let level = if number == 799 { "FATAL" } else { "ERROR" };
                logs.push(Timestamp::UNIX_EPOCH, stream, &format!("{level} {word} {padding}"));
                logs.push(Timestamp::UNIX_EPOCH, stream, &format!("\tat {padding}"));
            }
            grouper.add(logs);
        }
        let Grouped { groups, groups_left_out, .. } = grouper.finish();
        assert!(groups.iter().map(Group::example_bytes).sum::<usize>() <= MAX_EXAMPLE_BYTES);
        assert!(groups.len() > 500 && groups.len() + groups_left_out == 800);
        assert_eq!(groups[groups.len() - 1].first.severity, Severity::Fatal);
    }
}
