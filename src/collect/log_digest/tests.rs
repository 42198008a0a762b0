//! A log says the same however it is cut into pages.

use serde_json::json;

use super::*;

const DOCUMENT: &str =
    "INFO config:\n- name: DB_PASSWORD\n  value: made-up-one\ntoken: |\n  made-up-a\n\n  made-up-b\n  made-up-c";
const JAVA: &str = "ERROR no stock\na.StockException: gone\n\tat a.B.c(B.java:1)\nCaused by: b.PoolException: empty";
const PYTHON: &str =
    "Traceback (most recent call last):\n  File \"a.py\", line 1\n    go()\napp.errors.Gone: it is down";

/// Two pods write an entry each in turn, at two lines a second.
fn lines(entry: impl Fn(usize) -> String, count: usize) -> Logs {
    let mut logs = Logs::default();
    for number in 0..count {
        let stream = logs.stream(["api-0", "api-1"][number % 2], "app");
        for line in entry(number).lines() {
            logs.push(Timestamp::from_millisecond(logs.lines.len() as i64 * 500).unwrap(), stream, line);
        }
    }
    logs
}

/// From entry 300 on, a queue is deep, requests are slow, and some fail.
fn mixed(number: usize) -> String {
    let (status, milliseconds) = match number {
        ..300 => (200, 10 + number % 7),
        _ if number.is_multiple_of(4) => (503, 1),
        _ => (200, 900 + number % 37),
    };
    match number % 25 {
        0 => JAVA.into(),
        1 => PYTHON.into(),
        2 => DOCUMENT.into(),
        3 => format!("INFO pass done depth={}", if number < 300 { number % 2 } else { 90 }),
        4 => format!("WARN the cart of user {} was left alone", word(number)),
        _ => format!("10.0.0.7 \"GET /orders/{number} HTTP/1.1\" {status} 12 rt=0.{milliseconds:03}"),
    }
}

fn word(number: usize) -> String {
    format!("{number}").bytes().map(|digit| char::from(digit - b'0' + b'a')).collect()
}

fn pages(logs: &Logs, page_lines: usize, unread: Unread) -> Vec<Logs> {
    let page = |lines: &[Line]| Logs { streams: logs.streams.clone(), lines: lines.to_vec(), bytes: 0 };
    match unread {
        Unread::Older => logs.lines.rchunks(page_lines).map(page).collect(),
        _ => logs.lines.chunks(page_lines).map(page).collect(),
    }
}

fn digested(logs: &Logs, page_lines: usize, unread: Unread, setting: &LogSetting) -> LogFacts {
    let redactor = Redactor::new(&[]).unwrap();
    let mut digest = LogDigest::new(setting.clone(), &redactor);
    pages(logs, page_lines, unread).into_iter().for_each(|page| digest.add(page, unread));
    let range = Range { start: Timestamp::UNIX_EPOCH, end: logs.lines[logs.lines.len() - 1].time };
    let mut facts = LogFacts { range, ..LogFacts::default() };
    digest.finish(&mut facts);
    facts
}

/// Without the marks, which differ by where a secret of many lines was cut.
fn comparable(facts: &LogFacts) -> String {
    let marks = regex::Regex::new(r"(?:\[redacted:\w+\](?:\\n| )*)+").unwrap();
    marks.replace_all(&format!("{:#}", json!(facts)), "").into_owned()
}

#[test]
fn pages_of_any_size_in_either_order_give_the_facts_of_the_whole() {
    let logs = lines(|number| if number % 25 == 2 { "INFO fine".into() } else { mixed(number) }, 500);
    let plain = LogSetting::default();
    let whole = digested(&logs, usize::MAX, Unread::Nothing, &plain);
    assert!(whole.patterns.iter().any(|pattern| pattern.text == JAVA && pattern.count == 20));
    assert!(whole.patterns.iter().any(|pattern| pattern.text == PYTHON && pattern.count == 20));
    assert!(whole.shifts.len() >= 3 && whole.shifts.iter().all(|shift| shift.example.is_some()), "{:#?}", whole.shifts);
    let settings = [
        LogSetting { level: Some(Severity::Error), ..plain.clone() },
        LogSetting { raw: Some(40), contains: Some("ORDERS".into()), ..plain.clone() },
        LogSetting { created: Some(logs.lines[200].time), ignore: vec!["PoolException".into()], ..plain.clone() },
        plain,
    ];
    for setting in &settings {
        let whole = comparable(&digested(&logs, usize::MAX, Unread::Nothing, setting));
        for (page_lines, unread) in [1, 7, 100].into_iter().cartesian_product([Unread::Older, Unread::Newer]) {
            assert_eq!(comparable(&digested(&logs, page_lines, unread, setting)), whole, "{page_lines} {unread:?}");
        }
    }
}

#[test]
fn a_secret_stays_hidden_wherever_a_page_ends() {
    let (logs, raw) = (lines(mixed, 5), LogSetting { raw: Some(100), ..LogSetting::default() });
    assert_eq!(logs.lines.iter().filter(|line| line.text.contains("made-up")).count(), 4);
    for (page_lines, unread) in (1..logs.lines.len()).cartesian_product([Unread::Older, Unread::Newer]) {
        let shown = json!(digested(&logs, page_lines, unread, &raw)).to_string();
        assert!(shown.contains("DB_PASSWORD") && !shown.contains("made-up"), "{page_lines} {unread:?}: {shown}");
    }
}

#[test]
fn free_text_crowds_out_neither_a_rare_grave_line_nor_a_common_one() {
    let line = |number: usize| match number {
        77 => "FATAL ledger checksum mismatch".to_owned(),
        _ if number.is_multiple_of(20) => "INFO heartbeat".to_owned(),
        _ => format!("ERROR {} {} {}", word(number), word(number * 7), word(number * 13)),
    };
    for unread in [Unread::Older, Unread::Newer] {
        let facts = digested(&lines(line, 8000), 1000, unread, &LogSetting::default());
        let count_of = |text: &str| facts.patterns.iter().find(|found| found.text == text).map(|found| found.count);
        assert_eq!((count_of("FATAL ledger checksum mismatch"), count_of("INFO heartbeat")), (Some(1), Some(400)));
        assert_eq!((facts.patterns.len(), facts.patterns_left_out), (1000, 6601));
    }
}

#[test]
fn few_lines_wait_for_the_next_page_although_every_line_is_indented() {
    let redactor = Redactor::new(&[]).unwrap();
    let mut digest = LogDigest::new(LogSetting::default(), &redactor);
    for page in pages(&lines(|number| format!("  INFO step {number}"), 9000), 3000, Unread::Newer) {
        digest.add(page, Unread::Newer);
        assert_eq!(digest.unfinished.lines.len(), 2000);
    }
}

#[test]
fn a_request_without_a_client_is_no_part_of_the_secret_before_it() {
    let raw = LogSetting { raw: Some(100), ..LogSetting::default() };
    for start in [" - -", "- - ann"] {
        let request = format!(r#"{start} [20/Apr/2026:11:45:00 +0000] "GET /orders HTTP/1.0" 200 12"#);
        let logs = lines(|_| format!("token: |\n made-up-a\n - - made-up-b\n{request}"), 1);
        let shown = digested(&logs, usize::MAX, Unread::Nothing, &raw).raw.unwrap();
        assert!(shown.iter().all(|line| !line.text.contains("made-up")), "{shown:?}");
        assert_eq!(shown.last().unwrap().text, request);
    }
}

#[test]
fn a_runbook_marks_noise_however_it_spells_the_workload_and_the_phrase() {
    let mut workload = Workload::default();
    workload.id.name = "api".into();
    let logs = lines(|_| "ERROR Échec (export) timed out".into(), 4);
    for (name, is_noise) in [("api", true), (" Deploy/API ", true), ("deploy/web", false)] {
        let spec = json!({"match": {"workloads": [name]}, "ignore": [" échec (export) TIMED out"]});
        let runbook = Arc::new(Runbook::new("noise", serde_json::from_value(spec).unwrap()));
        let facts = digested(&logs, usize::MAX, Unread::Nothing, &LogSetting::of(Some(&workload), &[runbook]));
        assert_eq!(facts.patterns[0].is_known_noise, is_noise, "{name}");
    }
}

#[test]
fn a_blip_on_every_route_does_not_hide_one_that_stays_slow() {
    let line = |number: usize| {
        let (route, is_blip) = (["a", "b", "c", "d"][number % 4], (600..720).contains(&number));
        let milliseconds = if is_blip || (route == "a" && number >= 560) { 2000 } else { 100 };
        format!("method=GET path=/{route} status=200 duration_ms={milliseconds}")
    };
    let facts = digested(&lines(line, 1000), usize::MAX, Unread::Nothing, &LogSetting::default());
    let shifts: Vec<_> = facts.shifts.iter().map(|shift| (&*shift.measure, shift.end.is_some())).collect();
    assert_eq!(shifts, [("median latency of GET /a", false), ("median latency", true)]);
    let examples: Vec<_> = facts.shifts.iter().map(|shift| shift.example.as_deref().unwrap_or_default()).collect();
    assert!(examples[0].contains("path=/a") && examples[1].contains("path=/d"), "{examples:?}");
}
