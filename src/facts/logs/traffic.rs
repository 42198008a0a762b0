//! Rate, status and latency by route, from the requests in a log.

use std::{cmp::Reverse, collections::BTreeMap};

use foldhash::fast::RandomState;
use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::served::Served;
use crate::{
    facts::shifts::{Shift, Signal, find_rise, find_shift, quantile},
    text::clock::Range,
};

const MAX_ROUTES: usize = 200;
/// Latency is judged on this many points at most, each the median of some requests.
const MAX_POINTS: usize = 120;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Route {
    pub name: String,
    pub count: usize,
    /// Each status, with how many requests got it.
    pub statuses: BTreeMap<u16, usize>,
    pub median_seconds: Option<f64>,
    pub p95_seconds: Option<f64>,
    /// The line of its latest request.
    pub example: String,
}

fn latency_shift(served: &[&Served], measure: &str) -> Option<Shift> {
    let timed: Vec<_> = served.iter().filter_map(|one| Some((one.time, one.answer_seconds()?))).collect();
    let median = |chunk: &[(Timestamp, f64)]| (chunk[0].0, quantile(chunk.iter().map(|point| point.1), 0.5));
    let points: Vec<_> = timed.chunks(timed.len().div_ceil(MAX_POINTS).max(1)).map(median).collect();
    let shift = find_shift(&points, Signal::Latency, measure)?;
    let is_slow = |one: &&&Served| one.answer_seconds().is_some_and(|seconds| seconds >= shift.after);
    // A slow request from after its end is no example of it, and most earlier ones have not kept their line.
    let mut during = served.iter().filter(|one| shift.end.is_none_or(|end| one.time < end) && !one.line.is_empty());
    Some(Shift { example: during.rfind(is_slow).map(|one| one.line.clone()), ..shift })
}

fn error_shift(served: &[&Served], span: Range, measure: &str) -> Option<Shift> {
    let failed: Vec<_> = served.iter().filter(|one| one.has_failed()).collect();
    let last = failed.last()?;
    let rise = find_rise(&failed.iter().map(|one| one.time).collect::<Vec<_>>(), Range { end: last.time, ..span })?;
    let earlier = served.partition_point(|one| one.time < rise.onset);
    let (during, since) = served[earlier..].split_at(served[earlier..].partition_point(|one| one.time <= last.time));
    let (before, after) = (
        rise.earlier as f64 / earlier.max(1) as f64,
        (failed.len() - rise.earlier) as f64 / during.len().max(1) as f64,
    );
    // At the earlier share, several more would have failed by now.
    let has_ended = since.len() as f64 * after >= 5.0 && span.end.as_second() - last.time.as_second() > 20;
    let shift = Shift {
        signal: Signal::ErrorShare,
        measure: measure.into(),
        onset: rise.onset,
        end: has_ended.then_some(last.time),
        before,
        after,
        example: Some(last.line.clone()),
        points: Vec::new(),
    };
    (after >= 3.0 * before).then_some(shift)
}

fn traffic_shift(served: &[&Served], span: Range) -> Option<Shift> {
    let rise = find_rise(&served.iter().map(|one| one.time).collect::<Vec<_>>(), span)?;
    let later = &served[rise.earlier..];
    let (route, _) =
        later.iter().map(|one| &one.route).counts().into_iter().max_by_key(|(route, count)| (*count, *route))?;
    let example = later.iter().rfind(|one| one.route == *route).map(|one| one.line.clone());
    let (before, after) = (rise.before_per_second, rise.after_per_second);
    (after - before >= 0.5).then(|| Shift {
        signal: Signal::Traffic,
        measure: "traffic".into(),
        onset: rise.onset,
        end: None,
        before,
        after,
        example,
        points: Vec::new(),
    })
}

/// The routes, busiest first, and what shifted. `served` is in time order, and `end` is when the log was read.
pub fn traffic_of(served: &[Served], end: Timestamp) -> (Vec<Route>, Vec<Shift>) {
    let Some(first) = served.first() else { return Default::default() };
    let (all, span) = (Vec::from_iter(served), Range { start: first.time, end });
    let by_route = served.iter().into_group_map_by_with_hasher(|one| &*one.route, RandomState::default());
    let busiest = by_route.into_iter().sorted_by_key(|(name, own)| (Reverse(own.len()), *name)).take(MAX_ROUTES);
    let (mut routes, mut slow, mut failing) = (Vec::new(), Vec::new(), Vec::new());
    for (name, own) in busiest {
        let seconds = || own.iter().filter_map(|one| one.seconds);
        let [median_seconds, p95_seconds] =
            [0.5, 0.95].map(|share| seconds().next().map(|_| quantile(seconds(), share)));
        let statuses =
            own.iter().map(|one| one.status).counts_with_hasher(RandomState::default()).into_iter().collect();
        routes.push(Route {
            name: name.into(),
            count: own.len(),
            statuses,
            median_seconds,
            p95_seconds,
            example: own[own.len() - 1].line.clone(),
        });
        slow.extend(latency_shift(&own, &format!("median latency of {name}")));
        failing.extend(error_shift(&own, span, &format!("error share of {name}")));
    }
    // Where many routes shift, it is the whole that has.
    let is_widespread = |shift: &Shift| {
        // When quick routes fail, a route that was always slow is all that is left to measure.
        let slow = routes.iter().filter(|route| route.p95_seconds.is_some_and(|seconds| seconds * 2.0 >= shift.after));
        slow.map(|route| route.count).sum::<usize>() * 2 >= served.len()
    };
    let all_slow = latency_shift(&all, "median latency").filter(is_widespread);
    for (of_routes, whole) in [(&mut slow, all_slow), (&mut failing, error_shift(&all, span, "error share"))] {
        if let Some(whole) = whole
            && !(1..=2).contains(&of_routes.len())
        {
            // A shift of the whole that is over does not speak for a route whose own goes on.
            of_routes.retain(|shift| whole.end.is_some() && shift.end.is_none());
            of_routes.push(whole);
        }
        of_routes.sort_by_key(|shift| shift.end.is_some());
        of_routes.truncate(3);
    }
    (routes, failing.into_iter().chain(slow).chain(traffic_shift(&all, span)).collect())
}
