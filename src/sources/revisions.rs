//! The earlier pod templates that a workload controls.

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::ControllerRevision;
use kube::{ResourceExt, api::ObjectMeta};
use serde_json::Value;

use super::{Cluster, ListedReplicaSet, Namespace, SourceError};
use crate::facts::{controller_uid, created_at};

/// A pod template as the workload had it, without what its controller added.
pub struct Revision {
    pub number: i64,
    /// The number that it had first, if a rollback has renumbered it and the old one is known.
    pub first_number: Option<i64>,
    /// A rollback leaves this as it was.
    pub first_used: Timestamp,
    pub template: Value,
}

impl Revision {
    /// Deployments and Argo's Rollouts number their ReplicaSets alike, each under its own prefix.
    fn of_replica_set(set: &ListedReplicaSet) -> Option<Self> {
        let number = |ending: &str| {
            let (_, numbers) = set.annotations().iter().find(|(key, _)| key.ends_with(ending))?;
            numbers.split(',').next()?.parse().ok()
        };
        let mut template = serde_json::to_value(set.template()?).ok()?;
        template.pointer_mut("/metadata/labels")?.as_object_mut()?.retain(|key, _| !key.ends_with("pod-template-hash"));
        let first_used = created_at(&set.metadata);
        Some(Self { number: number("/revision")?, first_number: number("/revision-history"), first_used, template })
    }

    fn of_controller_revision(stored: &ControllerRevision) -> Option<Self> {
        let mut template = stored.data.as_ref()?.0.pointer("/spec/template")?.as_object()?.clone();
        template.shift_remove("$patch");
        Some(Self {
            number: stored.revision,
            first_number: None,
            first_used: created_at(&stored.metadata),
            template: template.into(),
        })
    }
}

impl Cluster {
    /// Of the workload with this UID, by number. Kinds that keep no history have none.
    pub async fn revisions(&self, namespace: &Namespace, kind: &str, uid: &str) -> Result<Vec<Revision>, SourceError> {
        let (mut all, is_own) = (Vec::new(), |meta: &ObjectMeta| controller_uid(meta) == Some(uid));
        if matches!(kind, "Pod" | "ReplicaSet" | "Job" | "CronJob") {
            return Ok(all);
        }
        // A custom kind may keep its history either way.
        if !matches!(kind, "StatefulSet" | "DaemonSet") {
            let sets = self.list::<ListedReplicaSet>(namespace).await?;
            all.extend(sets.iter().filter(|set| is_own(&set.metadata)).filter_map(|set| Revision::of_replica_set(set)));
        }
        if kind != "Deployment" && all.is_empty() {
            let stored = self.list::<ControllerRevision>(namespace).await?;
            all.extend(
                stored
                    .iter()
                    .filter(|one| is_own(&one.metadata))
                    .filter_map(|one| Revision::of_controller_revision(one)),
            );
        }
        all.sort_by_key(|revision| revision.number);
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::sources::lean::decode_lean;

    #[test]
    fn a_revision_lacks_what_its_controller_added() {
        let set = json!({
            "metadata": {"annotations": {"deployment.kubernetes.io/revision": "3"}},
            "spec": {"selector": {}, "template": {"metadata": {"labels": {"app": "a", "pod-template-hash": "x"}}}},
        });
        let template = json!({"$patch": "replace", "metadata": {"labels": {"app": "a"}}});
        let stored = json!({"metadata": {}, "revision": 3, "data": {"spec": {"template": template}}});
        let both = [
            Revision::of_replica_set(&decode_lean(&set.to_string()).unwrap()),
            Revision::of_controller_revision(&from_value(stored).unwrap()),
        ];
        for revision in both.map(Option::unwrap) {
            assert_eq!((revision.number, revision.template), (3, json!({"metadata": {"labels": {"app": "a"}}})));
        }
    }
}
