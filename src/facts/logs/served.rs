//! The requests in a log, gathered page by page.

use std::{net::IpAddr, sync::Arc};

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use jiff::Timestamp;

use super::{lines::Line, requests::read_request};

/// A scanner asks for paths without end, and each route keeps some of its lines. Once the first lines of the routes
/// are this long together, new routes are counted as one.
const MAX_ROUTE_BYTES: usize = 1 << 20;
const OTHER_ROUTES: &str = "other routes";
const MAX_CLIENTS: usize = 50;
/// Statuses by which a server says that it, or one of its limits, failed the request.
const REFUSALS: [u16; 4] = [408, 413, 429, 431];

pub fn is_failure(status: u16) -> bool {
    status >= 500 || REFUSALS.contains(&status)
}

/// One request.
pub struct Served {
    pub time: Timestamp,
    pub route: Arc<str>,
    pub status: u16,
    pub seconds: Option<f64>,
    /// Empty, unless the request can be an example: it is its route's latest, its latest failure, or slower than all
    /// that followed it.
    pub line: String,
}

impl Served {
    pub fn has_failed(&self) -> bool {
        is_failure(self.status)
    }

    /// A request that failed, or that its client gave up, says nothing about how long an answer takes.
    pub fn answer_seconds(&self) -> Option<f64> {
        if self.status < 400 { self.seconds } else { None }
    }
}

#[derive(Default)]
pub struct ServedLog {
    served: Vec<Served>,
    /// The indexes of those that still have their line.
    examples: Vec<usize>,
    routes: HashSet<Arc<str>>,
    route_bytes: usize,
    /// Each with the time of its latest request.
    clients: Vec<(IpAddr, Timestamp)>,
}

/// What the later requests of a route have been.
#[derive(Default)]
struct Later {
    is_any: bool,
    has_failed: bool,
    max_seconds: Option<f64>,
}

impl ServedLog {
    /// Adds the requests of one page.
    pub fn add(&mut self, lines: impl Iterator<Item = Line>) {
        for Line { time, text, .. } in lines {
            let Some(request) = read_request(&text) else { continue };
            if (100..600).contains(&request.status) {
                self.note_client(&text, time);
                let route = self.shared(&request.route, text.len());
                self.examples.push(self.served.len());
                self.served.push(Served { time, route, status: request.status, seconds: request.seconds, line: text });
            }
        }
        self.drop_needless_lines();
    }

    fn shared(&mut self, route: &str, line_bytes: usize) -> Arc<str> {
        if let Some(known) = self.routes.get(route) {
            return known.clone();
        }
        if self.route_bytes >= MAX_ROUTE_BYTES && route != OTHER_ROUTES {
            return self.shared(OTHER_ROUTES, line_bytes);
        }
        self.route_bytes += line_bytes;
        let route = Arc::<str>::from(route);
        self.routes.insert(route.clone());
        route
    }

    fn note_client(&mut self, line: &str, time: Timestamp) {
        let Some(Ok(address)) = line.split([' ', ':']).next().map(str::parse) else { return };
        if let Some((_, latest)) = self.clients.iter_mut().find(|(known, _)| *known == address) {
            *latest = time.max(*latest);
        } else if self.clients.len() < MAX_CLIENTS {
            self.clients.push((address, time));
        }
    }

    fn drop_needless_lines(&mut self) {
        let mut routes: HashMap<Arc<str>, Later> = HashMap::default();
        let newest_first = self.examples.drain(..).sorted_by_key(|index| (self.served[*index].time, *index)).rev();
        for index in newest_first {
            let one = &mut self.served[index];
            let later = routes.entry(one.route.clone()).or_default();
            let is_slower = one.answer_seconds() > later.max_seconds;
            if !later.is_any || is_slower || (one.has_failed() && !later.has_failed) {
                self.examples.push(index);
            } else {
                one.line = String::new();
            }
            later.is_any = true;
            later.has_failed |= one.has_failed();
            if is_slower {
                later.max_seconds = one.answer_seconds();
            }
        }
    }

    /// The requests from `start` on, in time order, and their clients.
    pub fn since(mut self, start: Timestamp) -> (Vec<Served>, Vec<IpAddr>) {
        self.served.retain(|one| one.time >= start);
        self.served.sort_by_key(|one| one.time);
        let clients = self.clients.into_iter().filter(|(_, latest)| *latest >= start);
        (self.served, clients.map(|(address, _)| address).collect())
    }
}
