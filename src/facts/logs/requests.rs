//! Reads a request from a line of an access log: nginx, Apache, Envoy, HAProxy, JSON or logfmt.
//!
//! Every request of a log passes here. So the patterns have no groups, which take several times as long as a match
//! does, and each match is taken apart afterwards.

use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

use crate::text::pattern;

const METHODS: &str = "(?:GET|POST|PUT|PATCH|DELETE|HEAD|OPTIONS)";
const MAX_ROUTE_SEGMENTS: usize = 5;
/// Those of a key such as `duration_ms`, or of a value. Each comes before those that it ends with.
const UNITS_PER_SECOND: [(&str, f64); 7] =
    [("seconds", 1.0), ("millis", 1e3), ("ms", 1e3), ("us", 1e6), ("µs", 1e6), ("ns", 1e9), ("s", 1.0)];

/// The request line in quotes, with the status after it, or before it as HAProxy writes it.
static QUOTED: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r#""{METHODS} (?:https?://[^/ ]+)?/[^ "]* HTTP/[0-9.]+"(?: [0-9]{{1,3}}\b)?"#)));
/// Five timers, of which the last is the whole time, and the status.
static HAPROXY: LazyLock<Regex> = LazyLock::new(|| pattern(r" (?:-?[0-9]+/){4}\+?[0-9]+ [0-9]{1,3} "));
/// Bytes received and sent, the duration, and the upstream's time.
static ENVOY: LazyLock<Regex> = LazyLock::new(|| pattern(r#" [0-9]+ [0-9]+ [0-9]+ (?:[0-9]+|-) ""#));
/// The request's length and its time, after the user agent, as ingress-nginx writes them.
static AFTER_AGENT: LazyLock<Regex> = LazyLock::new(|| pattern(r#"" (?:[0-9]+ )?[0-9]+[.][0-9]{3}(?: |$)"#));
static BARE: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r#"\b{METHODS} /[^ "]*(?: (?:-> )?[0-9]{{1,3}}(?: |$))?"#)));
static KEYED_METHOD: LazyLock<Regex> = LazyLock::new(|| pair("method", METHODS));
static KEYED_PATH: LazyLock<Regex> =
    LazyLock::new(|| pair("path|uri|url|route|target", r#"(?:https?://[^/ "]+)?/[^ ",]*"#));
static KEYED_STATUS: LazyLock<Regex> =
    LazyLock::new(|| pair(r"(?:upstream_?|origin)?(?:status(?:_?code)?|response_?code|\bcode)", r"[0-9]{1,3}\b"));
static KEYED_TIME: LazyLock<Regex> = LazyLock::new(|| {
    pair(
        r"(?:duration|latency|elapsed|took|request_?time|response_?time|\brt)[_.]?(?:ms|us|ns|s|seconds|millis)?",
        r"(?i:(?:[0-9]+m)?[0-9.]+(?:e-[0-9]+)? ?(?:ms|us|ns|\xC2\xB5s|s\b)?)",
    )
});
static TRAEFIK: LazyLock<Regex> = LazyLock::new(|| pattern(r#""DownstreamStatus":"#));
static BARE_TIME: LazyLock<Regex> = LazyLock::new(|| pattern(r" [0-9.]+ ?(?:ms|s)\b"));

#[derive(Debug, PartialEq)]
pub struct Request {
    /// The method, and the path without its query and its ids.
    pub route: String,
    pub status: u16,
    pub seconds: Option<f64>,
}

/// A key, whose words may be capitalised or in capitals, and its value. With any mix of cases there would be too many
/// spellings to search for them as plain text, which is several times quicker.
fn pair(key: &str, value: &str) -> Regex {
    let spellings = |word: &Captures<'_>| {
        let (word, capitals) = (&word[0], word[0].to_ascii_uppercase());
        if word.starts_with(b"\\") {
            return word.to_vec();
        }
        [b"(?:", word, b"|", &capitals[..1], &word[1..], b"|", &capitals, b")"].concat()
    };
    let key = pattern(r"\\b|[a-z]+").replace_all(key.as_bytes(), spellings);
    pattern(&format!(r#"(?:{})"?[:=] ?"?{value}"#, String::from_utf8_lossy(&key)))
}

fn matched<'a>(pattern: &Regex, line: &'a str) -> Option<&'a str> {
    line.get(pattern.find(line.as_bytes())?.range())
}

/// Both sides of `key=value` or `"key": "value`.
fn key_and_value(pair: &str) -> (&str, &str) {
    let (key, value) = pair.split_once([':', '=']).unwrap_or_default();
    (key.trim_end_matches('"'), value.trim_start_matches([' ', '"']))
}

fn keyed<'a>(pattern: &Regex, line: &'a str) -> Option<&'a str> {
    Some(key_and_value(matched(pattern, line)?).1)
}

/// `target` is a path, or a whole URL.
fn route_of(method: &str, target: &str) -> String {
    let before_path = if target.starts_with('/') { 1 } else { 3 };
    let segments = target.split(['?', '#']).next().unwrap_or_default().split('/').skip(before_path);
    let mut route = String::with_capacity(method.len() + target.len() + 8);
    if !method.is_empty() {
        route.extend([method, " "]);
    }
    for segment in segments.take(MAX_ROUTE_SEGMENTS) {
        let is_version = segment.len() <= 3 && segment.starts_with('v');
        let is_id = segment.len() > 40 || (segment.bytes().any(|byte| byte.is_ascii_digit()) && !is_version);
        route.push('/');
        route.push_str(if is_id { ":id" } else { segment });
    }
    route
}

fn unit_per_second(text: &str) -> Option<f64> {
    let ends_with = |unit: &str| {
        text.len()
            .checked_sub(unit.len())
            .is_some_and(|start| text.as_bytes()[start..].eq_ignore_ascii_case(unit.as_bytes()))
    };
    UNITS_PER_SECOND.iter().find(|(unit, _)| ends_with(unit)).map(|(_, per_second)| *per_second)
}

/// Without a unit of its own or a `usual` one, a fraction is in seconds and a whole number in milliseconds, as the
/// common servers write them.
fn in_seconds(time: &str, usual_per_second: Option<f64>) -> Option<f64> {
    let number = time.trim_end_matches(|letter: char| !letter.is_ascii_digit());
    let by_look = if number.contains(['.', 'e']) { 1.0 } else { 1e3 };
    let own = if number.len() < time.len() { unit_per_second(time) } else { None };
    Some(number.parse::<f64>().ok()? / own.or(usual_per_second).unwrap_or(by_look))
}

fn keyed_seconds(line: &str) -> Option<f64> {
    // Most lines in the common formats have no key at all.
    memchr::memchr2(b':', b'=', line.as_bytes())?;
    let (key, value) = key_and_value(matched(&KEYED_TIME, line)?);
    let per_second = match key {
        // Node's loggers write milliseconds with a fraction, and Traefik writes nanoseconds.
        "responseTime" => Some(1e3),
        "Duration" if TRAEFIK.is_match(line.as_bytes()) => Some(1e9),
        _ if key.ends_with(['s', 'S']) => unit_per_second(key),
        _ => None,
    };
    match value.split_once('m') {
        Some((minutes, rest)) if rest.starts_with(|first: char| first.is_ascii_digit()) => {
            Some(minutes.parse::<f64>().ok()? * 60.0 + in_seconds(rest, per_second)?)
        }
        _ => in_seconds(value, per_second),
    }
}

/// The status that the client got. A proxy may log its upstream's too.
fn keyed_status(line: &str) -> Option<&str> {
    let mut of_upstream = None;
    for found in KEYED_STATUS.find_iter(line.as_bytes()) {
        let (key, status) = key_and_value(&line[found.range()]);
        if !key.starts_with(['u', 'U', 'o', 'O']) {
            return Some(status);
        }
        of_upstream.get_or_insert(status);
    }
    of_upstream
}

fn bare_seconds(text: &str) -> Option<f64> {
    in_seconds(matched(&BARE_TIME, text)?.trim_start(), None)
}

/// `rest` follows the request line and the status.
fn seconds_after_status(rest: &str) -> Option<f64> {
    let of_envoy = || matched(&ENVOY, rest)?.split(' ').nth(3);
    let after_agent = || matched(&AFTER_AGENT, rest)?.trim_end().rsplit(' ').next();
    let by_position = || in_seconds(of_envoy().or_else(after_agent)?, None);
    keyed_seconds(rest).or_else(by_position).or_else(|| bare_seconds(rest.rsplit('"').next()?))
}

pub fn has_request_line(line: &str) -> bool {
    QUOTED.is_match(line.as_bytes())
}

pub fn read_request(line: &str) -> Option<Request> {
    if !line.contains('/') {
        return None;
    }
    if let Some(found) = QUOTED.find(line.as_bytes()) {
        let mut words = line[found.start() + 1..found.end()].split([' ']);
        let route = route_of(words.next()?, words.next()?);
        let (status, seconds) = if let Some(status) = words.nth(1) {
            (status, seconds_after_status(&line[found.end()..]))
        } else if let Some(timers) = matched(&HAPROXY, line) {
            let mut last_first = timers.trim_end().rsplit([' ', '/', '+']);
            (last_first.next()?, in_seconds(last_first.next()?, None))
        } else {
            // The request line is one field among others.
            (keyed_status(line)?, keyed_seconds(line))
        };
        return Some(Request { route, status: status.parse().ok()?, seconds });
    }
    let (method, target, status) = if let Some(found) = matched(&BARE, line) {
        let mut words = found.trim_end().split(' ');
        (words.next(), words.next()?, words.next_back())
    } else {
        (None, keyed(&KEYED_PATH, line)?, None)
    };
    let status = status.or_else(|| keyed_status(line))?.parse().ok()?;
    let route = route_of(method.or_else(|| keyed(&KEYED_METHOD, line)).unwrap_or_default(), target);
    Some(Request { route, status, seconds: keyed_seconds(line).or_else(|| bare_seconds(line)) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_gives_the_same_request() {
        let lines = [
            r#"10.0.0.1 - - [20/Apr/2026:11:45:00 +0000] "GET /v1/orders/17?x=1 HTTP/1.1" 503 12 "-" "curl/8" rt=0.250 urt=0.249"#,
            r#"10.0.0.1 - - [20/Apr/2026:11:45:00 +0000] "GET /v1/orders/17 HTTP/2.0" 503 12 "-" "curl/8" 431 0.250 [shop-api-80] []"#,
            r#"[2026-04-20T11:45:00.000Z] "GET /v1/orders/17 HTTP/1.1" 503 UF via_upstream - "-" 0 91 250 - "-" "curl/8""#,
            r#"10.0.0.1:4021 [20/Apr/2026:11:45:00.000] web api/a1 0/0/1/249/250 503 212 - - ---- 1/1/0/0/0 0/0 "GET /v1/orders/17 HTTP/1.1""#,
            r#"{"method": "GET", "path": "/v1/orders/17", "status": 503, "duration_ms": 250}"#,
            r#"{"http.req.method":"GET","http.req.path":"/v1/orders/a1b2","http.resp.status":503,"http.resp.took_ms":250}"#,
            "ts=1 method=GET uri=/v1/orders/17 status_code=503 latency=250ms",
            "INFO GET /v1/orders/17 503 250 ms",
            // Envoy's own default, HAProxy with HTTP/2 and captured headers, and Traefik.
            r#"[2026-04-20T11:45:00.310Z] "GET /v1/orders/17 HTTP/2" 503 - 154 0 250 100 "10.0.35.28" "curl/8" "cc21" "api" "10.0.2.1:80""#,
            r#"haproxy[14]: 10.0.0.1:4021 [20/Apr/2026:11:45:00.000] web~ api/<NOSRV> 0/-1/-1/-1/+250 503 212 - - SC-- 1/1/0/0/0 0/0 {shop} "GET https://shop/v1/orders/17 HTTP/2.0""#,
            r#"10.0.0.1 - - [20/Apr/2026:11:45:00 +0000] "GET /v1/orders/17 HTTP/1.1" 503 12 "-" "curl/8" 7 "api@kubernetes" "http://10.0.2.1:80" 250ms"#,
            // As JSON: nginx in two ways, Envoy, Caddy, Traefik and pino.
            r#"{"request":"GET /v1/orders/17 HTTP/1.1","status":"503","request_time":"0.250"}"#,
            r#"{"request_method":"GET","request_uri":"/v1/orders/17","upstream_status":"502, 503","status":503,"request_time":0.250}"#,
            r#"{"duration":250,"method":"GET","path":"/v1/orders/17","response_code":503,"upstream_service_time":"249"}"#,
            r#"{"request":{"method":"GET","uri":"/v1/orders/17"},"duration":0.25,"size":12,"status":503}"#,
            r#"{"DownstreamStatus":503,"Duration":250000000,"OriginStatus":0,"RequestMethod":"GET","RequestPath":"/v1/orders/17"}"#,
            r#"{"req":{"method":"GET","url":"/v1/orders/17"},"res":{"statusCode":503},"responseTime":250.0}"#,
            r#"client=10.0.0.1 request="GET /v1/orders/17 HTTP/1.1" status=503 request_time=0.250"#,
        ];
        for line in lines {
            let expected = Request { route: "GET /v1/orders/:id".into(), status: 503, seconds: Some(0.25) };
            assert_eq!(read_request(line), Some(expected), "{line}");
        }
    }

    #[test]
    fn the_common_and_combined_formats_of_apache_and_nginx_have_no_time() {
        let common = r#"::1 - ann [20/Apr/2026:11:45:00 +0000] "POST /cart HTTP/1.0" 302 -"#;
        for line in [common.to_owned(), format!(r#"{common} "http://shop/?status=500" "probe 1.250 (every 5s)" "-""#)] {
            let expected = Request { route: "POST /cart".into(), status: 302, seconds: None };
            assert_eq!(read_request(&line), Some(expected), "{line}");
        }
    }

    #[test]
    fn a_time_is_read_in_its_own_unit() {
        let times = [
            ("duration=250µs", 0.00025),
            ("duration=1m2.5s", 62.5),
            ("duration=2.5e-05", 0.000025),
            ("durationMs=1.5", 0.0015),
            ("elapsed_seconds=2", 2.0),
        ];
        for (field, expected) in times {
            let seconds = read_request(&format!("path=/a status=200 {field}")).unwrap().seconds.unwrap();
            assert!((seconds - expected).abs() < 1e-9, "{field} gave {seconds}");
        }
    }

    #[test]
    fn a_line_that_only_mentions_a_request_is_none() {
        for line in
            [r#"[error] upstream timed out, request: "GET /a HTTP/1.1", host: "x""#, "wrote path=/tmp/a size=200"]
        {
            assert_eq!(read_request(line), None, "{line}");
        }
    }
}
