//! What all runs have spent lately. It is read from stored statuses, so a restart forgets only deleted ones.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Mutex,
};

use jiff::{SignedDuration, Timestamp};

use super::summary::InvestigationSummary;
use crate::{
    api::{RULES, Turn, Usage},
    config::Budget,
    sync::lock,
};

const HOUR: SignedDuration = SignedDuration::from_hours(1);
const DAY: SignedDuration = SignedDuration::from_hours(24);

pub struct Ledger {
    budget: Budget,
    books: Mutex<Books>,
}

#[derive(Default)]
struct Books {
    /// Tokens, by UID, the tokens spent before the turn, and its start.
    turns: BTreeMap<(String, i64, Timestamp), u64>,
    /// The UIDs whose turn is admitted and not yet stored.
    reserved: HashSet<String>,
    pruned_at: Timestamp,
}

impl Books {
    /// It looks at every turn, so it is not done for each of the thousands that a start lists.
    fn forget_old_turns(&mut self, now: Timestamp) {
        if !within(HOUR, self.pruned_at, now) {
            self.turns.retain(|(_, _, start), _| within(DAY, *start, now));
            self.pruned_at = now;
        }
    }
}

/// A place in the budget, until the turn is recorded or given up.
pub struct Reservation<'a> {
    ledger: &'a Ledger,
    uid: &'a str,
}

/// Why no turn may start.
#[derive(Debug, PartialEq)]
pub struct Exhausted {
    pub message: String,
    /// When the oldest spending stops counting.
    pub eases_at: Option<Timestamp>,
}

impl Ledger {
    pub fn new(budget: Budget) -> Self {
        Self { budget, books: Mutex::default() }
    }

    pub fn observe(&self, summary: &InvestigationSummary) {
        let Some(turn) = &summary.status.turn else { return };
        let now = Timestamp::now();
        self.record(summary.id(), turn, &summary.status.usage, now);
        // Status describes the last turn only. Earlier ones that this process never saw count from the creation.
        let created = summary.metadata.creation_timestamp.as_ref().filter(|created| within(DAY, created.0, now));
        if turn.tokens_before > 0
            && let Some(created) = created
        {
            let turns = &mut lock(&self.books).turns;
            let key = |before, start| (summary.id().to_owned(), before, start);
            if turns.range(key(0, Timestamp::MIN)..key(turn.tokens_before, Timestamp::MIN)).next().is_none() {
                turns.insert(key(0, created.0), turn.tokens_before.unsigned_abs());
            }
        }
    }

    pub fn record(&self, uid: &str, turn: &Turn, usage: &Usage, now: Timestamp) {
        // Status keeps whole seconds.
        let start = Timestamp::from_second(turn.started_at.0.as_second()).unwrap_or(now);
        if turn.model == RULES || !within(DAY, start, now) {
            return;
        }
        let tokens = u64::try_from(usage.total_tokens.saturating_sub(turn.tokens_before)).unwrap_or_default();
        let mut books = lock(&self.books);
        match books.turns.get_mut(&(uid.to_owned(), turn.tokens_before, start)) {
            Some(known) => *known = tokens.max(*known),
            None => {
                books.reserved.remove(uid);
                books.forget_old_turns(now);
                books.turns.insert((uid.to_owned(), turn.tokens_before, start), tokens);
            }
        }
    }

    pub fn reserve<'a>(&'a self, uid: &'a str, now: Timestamp) -> Result<Reservation<'a>, Exhausted> {
        let mut books = lock(&self.books);
        let last = |period| {
            let turns = books.turns.iter().map(|((_, _, start), tokens)| (*start, *tokens));
            turns.filter(move |(start, _)| within(period, *start, now))
        };
        let exhausted = |period, setting, limit: u64| Exhausted {
            message: format!("Waiting for the budget: budget.{setting} ({limit}) is used up"),
            eases_at: last(period).map(|(start, _)| start).min().and_then(|start| start.checked_add(period).ok()),
        };
        let Budget { runs_per_hour, tokens_per_day, .. } = self.budget;
        if last(HOUR).count() + books.reserved.len() >= runs_per_hour {
            return Err(exhausted(HOUR, "runsPerHour", runs_per_hour as u64));
        }
        if last(DAY).fold(0, |sum, (_, tokens)| tokens.saturating_add(sum)) >= tokens_per_day {
            return Err(exhausted(DAY, "tokensPerDay", tokens_per_day));
        }
        books.reserved.insert(uid.into());
        Ok(Reservation { ledger: self, uid })
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        lock(&self.ledger.books).reserved.remove(self.uid);
    }
}

fn within(period: SignedDuration, start: Timestamp, now: Timestamp) -> bool {
    now.duration_since(start) < period
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn stored(uid: &str, model: &str, minutes_ago: i64, before: i64, total: i64) -> InvestigationSummary {
        let at = Timestamp::now() - SignedDuration::from_mins(minutes_ago);
        let turn = json!({"model": model, "startedAt": at, "deadline": at, "tokensBefore": before});
        let status = json!({"turn": turn, "usage": {"totalTokens": total}});
        serde_json::from_value(json!({"metadata": {"uid": uid, "creationTimestamp": at}, "status": status})).unwrap()
    }

    #[test]
    fn runs_with_a_model_count_for_an_hour() {
        let (ledger, now) =
            (Ledger::new(Budget { runs_per_hour: 2, tokens_per_day: 100, memory: None }), Timestamp::now());
        for (uid, model, minutes_ago) in [("old", "m", 61), ("free", RULES, 1), ("a", "m", 50), ("a", "m", 50)] {
            let mut summary = stored(uid, model, minutes_ago, 0, 1);
            summary.status.turn.as_mut().unwrap().started_at.0 = now - SignedDuration::from_mins(minutes_ago);
            ledger.observe(&summary);
        }
        let reservation = ledger.reserve("b", now).unwrap();
        let exhausted = ledger.reserve("c", now).err().unwrap();
        assert!(exhausted.message.contains("runsPerHour (2)"));
        assert!(ledger.reserve("c", exhausted.eases_at.unwrap()).is_ok());
        drop(reservation);
        assert!(ledger.reserve("c", now).is_ok());
    }

    #[test]
    fn a_standby_forgets_turns_after_a_day() {
        let (ledger, now) = (Ledger::new(Budget::default()), Timestamp::now());
        ledger.observe(&stored("a", "m", 0, 0, 1));
        let mut later = stored("b", "m", 0, 0, 1).status;
        let turn = later.turn.as_mut().unwrap();
        for (uid, hours, kept) in [("b", 23, 2), ("c", 25, 2)] {
            turn.started_at.0 = now + SignedDuration::from_hours(hours);
            ledger.record(uid, turn, &later.usage, turn.started_at.0);
            assert_eq!(lock(&ledger.books).turns.len(), kept);
        }
    }

    #[test]
    fn tokens_of_earlier_turns_count_once() {
        let (first, follow_up) = (stored("a", "m", 300, 0, 60), stored("a", "m", 200, 60, 100));
        for seen in [vec![&first, &follow_up, &follow_up], vec![&follow_up]] {
            for (tokens_per_day, admitted) in [(100, false), (101, true)] {
                let ledger = Ledger::new(Budget { runs_per_hour: 9, tokens_per_day, memory: None });
                seen.iter().for_each(|summary| ledger.observe(summary));
                assert_eq!(ledger.reserve("b", Timestamp::now()).is_ok(), admitted);
            }
        }
    }
}
