//! What an Investigation needs next. It depends on the stored object and the clock alone.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::summary::InvestigationSummary;
use crate::api::{Delivery, DeliveryState, PendingType, Phase};

const MAX_ALERT_AGE: SignedDuration = SignedDuration::from_hours(1);
/// With pauses that double from two seconds, the last comes after 17 minutes.
pub const MAX_DELIVERY_ATTEMPTS: i32 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NextAction {
    /// Start the first turn, or one for a follow-up.
    Open,
    /// Go on with a turn that was interrupted, or whose wait is over.
    Resume,
    Cancel,
    /// End it unrun: its alert is long past.
    Dismiss,
    Notify,
    /// Bring `observedGeneration` up to date, or `kubectl wait` would not believe the conditions.
    Acknowledge,
    Delete,
    Rest(Option<Timestamp>),
}

impl NextAction {
    pub fn of(summary: &InvestigationSummary, now: Timestamp) -> Self {
        let phase = summary.status.phase;
        if summary.is_called_off() && !phase.is_finished() {
            return Self::Cancel;
        }
        let delivery = summary.status.notifications.iter().filter_map(delivery_due).min();
        match phase {
            Phase::Pending if has_stale_alert(summary) => Self::Dismiss,
            Phase::Pending => Self::Open,
            Phase::Running => Self::Resume,
            Phase::AwaitingInput | Phase::AwaitingApproval => Self::while_waiting(summary, delivery, now),
            Phase::Completed | Phase::Failed | Phase::Cancelled => Self::after_ending(summary, delivery, now),
        }
    }

    pub fn is_due_within(self, period: Duration, now: Timestamp) -> bool {
        match self {
            Self::Rest(until) => is_due(until, now.checked_add(period).unwrap_or(Timestamp::MAX)),
            _ => true,
        }
    }

    fn while_waiting(summary: &InvestigationSummary, delivery: Option<Timestamp>, now: Timestamp) -> Self {
        if is_due(delivery, now) {
            return Self::Notify;
        }
        match waits_until(summary) {
            Some(end) if end > now => Self::Rest(Some(delivery.map_or(end, |delivery| delivery.min(end)))),
            _ => Self::Resume,
        }
    }

    fn after_ending(summary: &InvestigationSummary, delivery: Option<Timestamp>, now: Timestamp) -> Self {
        if is_due(delivery, now) {
            Self::Notify
        } else if is_asked_again(summary) {
            Self::Open
        } else if is_edited(summary) {
            Self::Acknowledge
        } else if delivery.is_some() {
            Self::Rest(delivery)
        } else if is_due(expiry(summary), now) {
            Self::Delete
        } else {
            Self::Rest(expiry(summary))
        }
    }
}

pub fn is_due(moment: Option<Timestamp>, now: Timestamp) -> bool {
    moment.is_some_and(|moment| moment <= now)
}

/// When the next attempt should be made, if there is to be one.
pub fn delivery_due(delivery: &Delivery) -> Option<Timestamp> {
    let pause = SignedDuration::from_secs(1 << delivery.attempts.clamp(0, MAX_DELIVERY_ATTEMPTS));
    let moment = delivery.tried_at.as_ref().and_then(|tried| tried.0.checked_add(pause).ok());
    (delivery.state == DeliveryState::Pending).then(|| moment.unwrap_or(Timestamp::MIN))
}

/// A restore from backup creates the object anew, without its status.
fn has_stale_alert(summary: &InvestigationSummary) -> bool {
    let times = summary.metadata.creation_timestamp.as_ref().zip(summary.spec.alert.received_at);
    times.is_some_and(|(created, received)| created.0.duration_since(received) > MAX_ALERT_AGE)
}

/// When the wait expires, or nothing if it has been answered.
fn waits_until(summary: &InvestigationSummary) -> Option<Timestamp> {
    let pending = summary.status.pending.as_ref()?;
    let answered = match pending.r#type {
        PendingType::Question => summary.spec.follow_ups.iter().any(|entry| entry.reply_to == Some(pending.step)),
        PendingType::Approval => false,
    };
    (!answered).then_some(pending.expires_at.0)
}

fn is_asked_again(summary: &InvestigationSummary) -> bool {
    if summary.is_called_off() || summary.status.phase == Phase::Cancelled {
        return false;
    }
    let taken_up = match &summary.status.turn {
        Some(turn) => usize::try_from(turn.follow_ups).unwrap_or_default(),
        // No turn could be opened. Trying again makes sense once for each edit.
        None if is_edited(summary) => 0,
        None => return false,
    };
    summary.spec.follow_ups.iter().skip(taken_up).any(|entry| entry.reply_to.is_none())
}

pub fn is_edited(summary: &InvestigationSummary) -> bool {
    summary.status.conditions.iter().any(|condition| condition.observed_generation != summary.metadata.generation)
}

fn expiry(summary: &InvestigationSummary) -> Option<Timestamp> {
    if summary.metadata.deletion_timestamp.is_some() {
        return None;
    }
    let ttl = summary.spec.ttl_seconds_after_finished?;
    // Status drops the fraction of a second, and a deletion must not come early.
    summary.status.finished_at.as_ref()?.0.checked_add(SignedDuration::from_secs(i64::from(ttl) + 1)).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{NextAction::*, *};

    const NOW: &str = "2026-04-20T12:00:00Z";
    const SOON: &str = "2026-04-20T12:00:01Z";

    fn next_action(spec: Value, status: Value) -> NextAction {
        let stored = json!({"metadata": {"generation": 2, "creationTimestamp": NOW}, "spec": spec, "status": status});
        NextAction::of(&serde_json::from_value(stored).unwrap(), NOW.parse().unwrap())
    }

    fn ended(phase: &str, observed: i64, taken_up: Option<i32>) -> Value {
        let turn = taken_up.map(|count| json!({"model": "m", "startedAt": NOW, "deadline": NOW, "followUps": count}));
        json!({"phase": phase, "conditions": [{"observedGeneration": observed}], "turn": turn, "finishedAt": NOW})
    }

    #[test]
    fn only_a_further_question_runs_a_finished_one_again() {
        let asked = json!({"followUps": [{"text": "and now?"}]});
        assert_eq!(next_action(asked.clone(), ended("Completed", 1, Some(0))), Open);
        assert_eq!(next_action(asked.clone(), ended("Failed", 2, Some(0))), Open);
        assert_eq!(next_action(asked.clone(), ended("Completed", 2, Some(1))), Rest(None));
        assert_eq!(next_action(asked.clone(), ended("Cancelled", 1, Some(0))), Acknowledge);
        assert_eq!(next_action(asked.clone(), ended("Failed", 1, None)), Open);
        assert_eq!(next_action(asked, ended("Failed", 2, None)), Rest(None));
        assert_eq!(next_action(json!({"followUps": [{"replyTo": 3}]}), ended("Completed", 1, Some(0))), Acknowledge);
        assert_eq!(next_action(json!({"cancel": true}), ended("Completed", 1, Some(0))), Acknowledge);
    }

    #[test]
    fn a_wait_ends_with_its_reply_or_its_time() {
        let waiting =
            |kind, end| json!({"phase": "AwaitingInput", "pending": {"type": kind, "step": 4, "expiresAt": end}});
        let reply = |step| json!({"followUps": [{"replyTo": step}]});
        assert_eq!(next_action(reply(3), waiting("Question", SOON)), Rest(SOON.parse().ok()));
        assert_eq!(next_action(reply(4), waiting("Question", SOON)), Resume);
        assert_eq!(next_action(reply(4), waiting("Approval", SOON)), Rest(SOON.parse().ok()));
        assert_eq!(next_action(json!({}), waiting("Approval", NOW)), Resume);
        assert_eq!(next_action(json!({"cancel": true}), waiting("Question", SOON)), Cancel);
    }

    #[test]
    fn deletion_waits_for_the_ttl_and_for_notifications() {
        let ttl = |seconds| json!({"ttlSecondsAfterFinished": seconds});
        let mut status = ended("Completed", 2, Some(0));
        status["finishedAt"] = "2026-04-20T11:59:59Z".into();
        assert_eq!(next_action(ttl(0), status.clone()), Delete);
        assert_eq!(next_action(ttl(1), status.clone()), Rest(SOON.parse().ok()));
        status["notifications"] = json!([{"channel": "a", "state": "Pending"}]);
        assert_eq!(next_action(ttl(0), status.clone()), Notify);
        status["notifications"] = json!([{"channel": "a", "state": "Pending", "attempts": 1, "triedAt": NOW}]);
        assert!(matches!(next_action(ttl(0), status), Rest(Some(_))));
    }

    #[test]
    fn an_alert_from_a_backup_is_dismissed() {
        let received = |at| json!({"alert": {"receivedAt": at}});
        assert_eq!(next_action(received("2026-04-20T10:59:59Z"), json!({})), Dismiss);
        assert_eq!(next_action(received("2026-04-20T11:00:00Z"), json!({})), Open);
    }

    #[test]
    fn only_a_long_rest_is_left_to_a_later_sweep() {
        let (now, hour) = (Timestamp::now(), Duration::from_secs(3600));
        let actions = [
            NextAction::Delete,
            NextAction::Rest(Some(now + hour)),
            NextAction::Rest(Some(now + 3 * hour)),
            NextAction::Rest(None),
        ];
        assert_eq!(actions.map(|action| action.is_due_within(2 * hour, now)), [true, true, false, false]);
    }
}
