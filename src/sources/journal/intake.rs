//! Sets each object that arrives against its baseline, and records what differs.

use std::{sync::Arc, time::Instant};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{
    baseline::{Baseline, MapUses},
    content::{Body, Comparer, content_of, not_kept},
    shelf::{Key, Shelf},
    store::{Journal, shelf_name},
    troubles::{endings_of, warning_of},
    watched::{Role, Watched, is_always_watched, kind_id},
    writers::Writer,
};
use crate::{
    facts::{Change, ChangeKind, FieldChange, Recorded, Verb},
    sources::packed::Packed,
};

/// How the journal came by an object.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arrival {
    /// In the first list.
    First,
    /// Read by itself, because a workload has begun to use it.
    Fetched,
    /// In a list that follows a watch which broke at this time.
    Relisted(Timestamp),
    Added,
    Modified,
    Deleted,
}

/// As little of an object as shows whether the rest is needed. Most pods and ReplicaSets are read no further.
#[derive(Deserialize)]
pub struct Head<'a> {
    #[serde(default)]
    pub metadata: Metadata,
    #[serde(borrow)]
    status: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Metadata {
    pub namespace: String,
    name: String,
    uid: String,
    pub resource_version: String,
    creation_timestamp: Option<Timestamp>,
    owner_references: Vec<OwnerReference>,
}

#[derive(PartialEq)]
enum Treatment {
    Ignored,
    /// A controller makes it from a spec of its own. Only the ConfigMaps that it uses count.
    UsesOnly,
    Recorded,
}

fn treatment_of(watched: &Watched, name: &str, controller: Option<&str>) -> Treatment {
    match (watched.kind(), controller) {
        ("Pod", Some("ReplicaSet.apps" | "StatefulSet.apps" | "DaemonSet.apps" | "Job.batch"))
        | ("ReplicaSet", Some("Deployment.apps"))
        | ("Job", Some("CronJob.batch")) => Treatment::Ignored,
        ("Pod" | "ReplicaSet", Some(_)) => Treatment::UsesOnly,
        // Kubernetes keeps these up itself.
        ("ClusterRole" | "ClusterRoleBinding", _) if name.starts_with("system:") => Treatment::Ignored,
        _ => Treatment::Recorded,
    }
}

/// Kubernetes keeps times to the second, and the rules set these against those.
fn this_second() -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default()
}

/// One object that has arrived.
struct Incoming<'a> {
    watched: &'a Watched,
    shelf: &'a str,
    key: Key,
    metadata: &'a Metadata,
    arrival: Arrival,
}

fn change_of(watched: &Watched, shelf: &str, name: &str, verb: Verb, at: Timestamp, is_late: bool) -> Change {
    let namespace = watched.is_namespaced.then(|| shelf.to_owned());
    Change {
        workload: None,
        kind: ChangeKind::Object { kind: watched.kind().into(), namespace, name: name.into(), verb },
        at,
        fields: Vec::new(),
        recorded: Some(Recorded { manager: None, count: 1, first: at, is_late }),
    }
}

pub struct Intake {
    pub journal: Arc<Journal>,
    pub comparer: Comparer,
}

impl Intake {
    pub fn take(&self, watched: &Watched, head: &Head<'_>, json: &str, arrival: Arrival) -> serde_json::Result<()> {
        let metadata = &head.metadata;
        let shelf = shelf_name(watched, &metadata.namespace);
        match watched.role {
            Role::Namespace => {
                self.take_namespace(metadata, arrival);
                return Ok(());
            }
            Role::Warning => {
                if arrival != Arrival::Deleted
                    && let Some(warning) = warning_of(&serde_json::from_str(json)?, &self.comparer)
                {
                    self.journal.write(shelf, |shelf| shelf.remember(warning));
                }
                return Ok(());
            }
            Role::Pod if head.status.is_some_and(|status| status.get().contains("\"terminated\"")) => {
                for ending in endings_of(&serde_json::from_str(json)?, &self.comparer) {
                    self.journal.write(shelf, |shelf| shelf.remember(ending));
                }
            }
            Role::ConfigMap if self.journal.read(shelf, |shelf| shelf.is_used(&metadata.name)) != Some(true) => {
                return Ok(());
            }
            _ => {}
        }
        let incoming = Incoming { watched, shelf, key: (watched.id.clone(), metadata.name.clone()), metadata, arrival };
        let old = self.journal.read(shelf, |shelf| shelf.baseline(&incoming.key).cloned()).flatten();
        let treatment = treatment_of(watched, &metadata.name, self.note_controller(&incoming).as_deref());
        if treatment == Treatment::Ignored {
            // A controller has adopted it.
            if old.is_some() {
                self.journal.write(shelf, |shelf| shelf.forget(&incoming.key));
            }
        } else if arrival == Arrival::Deleted {
            let is_news = treatment == Treatment::Recorded && !has_run_its_course(&serde_json::from_str(json)?);
            self.take_deletion(watched, shelf, incoming.key, is_news, false);
        } else {
            self.take_version(&incoming, serde_json::from_str(json)?, old, treatment == Treatment::Recorded);
        }
        Ok(())
    }

    fn take_namespace(&self, metadata: &Metadata, arrival: Arrival) {
        if arrival == Arrival::Deleted {
            self.journal.drop_shelf(&metadata.name);
        } else if matches!(arrival, Arrival::Added | Arrival::Relisted(_))
            && let Some(created) = metadata.creation_timestamp
            && self.journal.read(&metadata.name, |_| ()).is_some()
        {
            self.journal.write(&metadata.name, |shelf| shelf.forget_history_before(created));
        }
    }

    /// Returns the id of the controller's kind, and has that kind watched too.
    fn note_controller(&self, Incoming { watched, shelf, metadata, .. }: &Incoming<'_>) -> Option<String> {
        let owner = metadata.owner_references.iter().find(|owner| owner.controller == Some(true))?;
        let id = kind_id(&owner.kind, owner.api_version.split_once('/').map_or("", |(group, _)| group));
        if matches!(watched.role, Role::Workload | Role::Pod) && !is_always_watched(&id) {
            self.journal.write(shelf, |shelf| {
                if shelf.note_owner_kind(id.clone()) {
                    self.journal.wants_kinds.notify_one();
                }
            });
        }
        Some(id)
    }

    fn take_version(&self, incoming: &Incoming<'_>, object: Value, old: Option<Baseline>, is_recorded: bool) {
        let Incoming { watched, shelf, key, metadata, arrival } = incoming;
        let version = metadata.resource_version.parse().unwrap_or_default();
        // A ConfigMap that was read by itself may be ahead of the watch, or behind it.
        let is_stale = |old: &Baseline| match arrival {
            Arrival::First | Arrival::Relisted(_) => false,
            Arrival::Fetched => true,
            _ => version != 0 && version <= old.version,
        };
        if old.as_ref().is_some_and(is_stale) {
            return;
        }
        let writers = Writer::all_of(&object);
        let content = content_of(object, watched.role);
        let mut new = Baseline {
            uid: metadata.uid.clone(),
            version,
            digest: self.comparer.digest(&content),
            body: None,
            writers: writers.iter().map(Writer::stamp).collect(),
            uses: MapUses::default(),
            is_recorded,
            is_gone: false,
            seen_at: Instant::now(),
        };
        let mut change = None;
        match old {
            Some(old) if old.uid == new.uid && old.digest == new.digest => (new.body, new.uses) = (old.body, old.uses),
            old => {
                if matches!(watched.role, Role::Workload | Role::Pod) {
                    new.uses = MapUses::of(&content);
                }
                if is_recorded {
                    change = self.compare(incoming, content, old.as_ref(), &mut new);
                }
                if let Some(change) = &mut change {
                    attribute(change, &writers, old.as_ref());
                }
            }
        }
        self.journal.write(shelf, |shelf| {
            shelf.keep(key.clone(), new);
            if let Some(change) = change {
                shelf.record(change);
            }
        });
    }

    /// Gives `new` its body, and returns the change if there was one.
    fn compare(
        &self,
        Incoming { watched, shelf, metadata, arrival, .. }: &Incoming<'_>,
        content: Value,
        old: Option<&Baseline>,
        new: &mut Baseline,
    ) -> Option<Change> {
        let mut variables = Vec::new();
        let body = if watched.role == Role::ConfigMap {
            variables = self.journal.read(shelf, |shelf| shelf.variables_reading(&metadata.name)).unwrap_or_default();
            self.comparer.config_map_body(&content, &variables)
        } else {
            self.comparer.body(content)
        };
        new.body = serde_json::to_string(&body).ok().map(|json| Packed::new(&json));
        let created = metadata.creation_timestamp.unwrap_or_else(this_second);
        let mut change = match (old, *arrival) {
            (Some(old), _) if old.uid == new.uid => {
                let is_late = matches!(arrival, Arrival::Relisted(_));
                change_of(watched, shelf, &metadata.name, Verb::Edited, this_second(), is_late)
            }
            (Some(_), _) | (None, Arrival::Added) => {
                change_of(watched, shelf, &metadata.name, Verb::Created, created, false)
            }
            (None, Arrival::Relisted(broke_at)) if created.as_second() >= broke_at.as_second() => {
                change_of(watched, shelf, &metadata.name, Verb::Created, created, false)
            }
            (None, Arrival::Modified) if watched.role != Role::ConfigMap => {
                // Its baseline was dropped for want of room, so this may have been an edit.
                self.journal.write(shelf, |shelf| shelf.complete_since = Timestamp::now());
                return None;
            }
            (None, _) => return None,
        };
        change.fields = match old.map(|old| (old, old.body.as_ref().and_then(Packed::decode::<Body>))) {
            Some((old, _)) if old.digest == new.digest => Vec::new(),
            Some((_, Some(old))) => self.comparer.differences(&old, &body, &variables),
            Some((_, None)) => vec![not_kept("its content")],
            None if is_told_whole(watched) => self.comparer.differences(&Body::default(), &body, &[]),
            None => Vec::new(),
        };
        // Such as the order of a list, or two secrets whose marks happen to be equal.
        if change.fields.is_empty() && old.is_some_and(|old| old.uid == new.uid) {
            change.fields.push(not_kept("its content"));
        }
        Some(change)
    }

    fn take_deletion(&self, watched: &Watched, shelf: &str, key: Key, is_news: bool, is_late: bool) {
        // The shelf is gone if its namespace is.
        let Some(old) = self.journal.read(shelf, |shelf| shelf.baseline(&key).cloned()) else { return };
        let mut change = change_of(watched, shelf, &key.1, Verb::Deleted, this_second(), is_late);
        if is_told_whole(watched)
            && let Some(body) = old.as_ref().and_then(|old| old.body.as_ref()?.decode::<Body>())
        {
            change.fields = self.comparer.differences(&body, &Body::default(), &[]);
        }
        self.journal.write(shelf, |shelf| {
            match old {
                Some(old) if watched.role == Role::ConfigMap => shelf.keep(key, Baseline { is_gone: true, ..old }),
                _ => shelf.forget(&key),
            }
            if is_news {
                shelf.record(change);
            }
        });
    }

    /// Records the deletion of each object that the list which began at `began` did not hold.
    pub fn sweep(&self, watched: &Watched, namespace: Option<&str>, began: Instant) {
        let missing = |shelf: &Shelf| {
            let own = shelf.baselines().filter(|(key, old)| key.0 == watched.id && old.seen_at < began && !old.is_gone);
            own.map(|(key, old)| (key.clone(), old.is_recorded)).collect()
        };
        for (shelf, (key, is_recorded)) in self.journal.gather(missing) {
            if namespace.is_none_or(|only| only == shelf) {
                self.take_deletion(watched, &shelf, key, is_recorded, true);
            }
        }
    }
}

/// Whether an object's fields are few, and worth keeping with its creation and its deletion.
fn is_told_whole(watched: &Watched) -> bool {
    matches!(watched.role, Role::Routing | Role::Plain)
}

/// A Job that has succeeded, or a pod that runs once. Its deletion is only tidying up.
fn has_run_its_course(object: &Value) -> bool {
    object["status"]["completionTime"].is_string()
        || matches!(object["spec"]["restartPolicy"].as_str(), Some("Never" | "OnFailure"))
}

/// Names the manager of a change, and takes that manager's time for it.
fn attribute(change: &mut Change, writers: &[Writer], old: Option<&Baseline>) {
    let is_creation = matches!(change.kind, ChangeKind::Object { verb: Verb::Created, .. });
    let is_new = |writer: &Writer| old.is_none_or(|old| !old.writers.contains(&writer.stamp()));
    let is_of_status = !is_creation && change.fields.iter().all(|field| field.path.starts_with("conditions."));
    let is_scaling = !is_creation && change.fields.iter().all(FieldChange::is_replicas);
    // A write that only removes fields leaves no trace in any manager's entry.
    let sets_something = change.fields.iter().any(|field| field.new.is_some());
    let could_have = |writer: &&Writer| {
        if is_scaling {
            return writer.owns_replicas;
        }
        writer.is_of_status == is_of_status
            && (is_new(writer) || (sets_something && writer.has_just_written(change.at)))
    };
    let Some(writer) = writers.iter().filter(could_have).max_by_key(|writer| (is_new(writer), writer.at)) else {
        return;
    };
    let Some(recorded) = &mut change.recorded else { return };
    recorded.manager = Some(writer.manager.clone());
    if let Some(at) = writer.at
        && is_new(writer)
        && !is_creation
    {
        (change.at, recorded.first) = (at, at);
    }
}
